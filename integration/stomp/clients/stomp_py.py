"""Drives the hub with stomp.py. Usage: stomp_py.py HOST PORT"""

import queue
import sys
import unittest
import uuid

import stomp

ADDRESS = [(sys.argv[1], int(sys.argv[2]))]
PATIENCE = 60


class Client(stomp.ConnectionListener):
    def __init__(self, kind, headers=None, **options):
        self.messages, self.receipts, self.errors, self.beats = (queue.Queue() for _ in range(4))
        self.conn = kind(ADDRESS, auto_decode=False, **options)
        self.conn.set_listener("test", self)
        self.conn.connect("guest", "guest", wait=True, headers=headers)

    def on_message(self, frame):
        self.messages.put(frame)

    def on_receipt(self, frame):
        self.receipts.put(frame)

    def on_error(self, frame):
        self.errors.put(frame)

    def on_heartbeat(self):
        self.beats.put(None)

    def next(self):
        return self.messages.get(timeout=PATIENCE)

    def sync(self):
        """Waits until the hub has handled all that was sent."""
        self.conn.abort(self.conn.begin(), receipt="sync")
        self.receipts.get(timeout=PATIENCE)

    def close(self):
        if self.conn.is_connected():
            self.conn.disconnect(receipt="bye")
            self.receipts.get(timeout=PATIENCE)


class Version10(unittest.TestCase):
    kind = stomp.Connection10

    def setUp(self):
        self.queue, self.topic = f"/queue/{uuid.uuid4()}", f"/topic/{uuid.uuid4()}"
        self.client = self.connect()
        self.conn = self.client.conn

    def connect(self, **options):
        client = Client(self.kind, **options)
        self.addCleanup(client.close)
        return client

    def settle(self, how, frame, **options):
        how(frame.headers["message-id"], **options)

    def test_binary_body_and_headers(self):
        body = bytes(range(256)) * 1000
        self.conn.send(self.queue, body, "application/octet-stream", {"city": "Zürich"})
        self.conn.subscribe(self.queue, "s")
        got = self.client.next()
        self.assertEqual(got.body, body)
        self.assertEqual((got.headers["city"], got.headers["destination"]), ("Zürich", self.queue))

    def test_unacknowledged_messages_come_back(self):
        for body in "abc":
            self.conn.send(self.queue, body)
        first = self.connect()
        first.conn.subscribe(self.queue, "s", ack="client")
        frames = [first.next() for _ in "abc"]
        self.settle(first.conn.ack, frames[1])
        first.close()
        self.conn.subscribe(self.queue, "s")
        got = self.client.next()
        self.assertEqual((got.body, got.headers["redelivered"]), (b"c", "true"))

    def test_transactions(self):
        dropped, kept = self.conn.begin(), self.conn.begin()
        self.conn.send(self.queue, "dropped", transaction=dropped)
        self.conn.send(self.queue, "kept", transaction=kept)
        self.conn.abort(dropped)
        self.conn.commit(kept)
        self.conn.subscribe(self.queue, "s")
        got = self.client.next()
        self.assertEqual(got.body, b"kept")
        self.assertNotIn("transaction", got.headers)

    def test_selector_and_priority(self):
        for weight, priority in [(9, 9), (10, 1), (100, 8)]:
            self.conn.send(self.queue, str(weight), headers={"weight": weight, "priority": priority})
        self.conn.subscribe(self.queue, "s", headers={"selector": "weight > 9"})
        self.assertEqual([self.client.next().body for _ in range(2)], [b"100", b"10"])

    def test_browsing(self):
        self.conn.send(self.queue, "stays")
        for name in "12":
            self.conn.subscribe(self.queue, name, headers={"browser": "true"})
            self.assertEqual(self.client.next().body, b"stays")
            self.assertEqual(self.client.next().headers["browser"], "end")
            self.conn.unsubscribe(id=name)

    def test_durable_subscription(self):
        identity, name = {"client-id": str(uuid.uuid4())}, {"activemq.subscriptionName": "all"}
        first = self.connect(headers=dict(identity))
        first.conn.subscribe(self.topic + ".>", "s", headers=dict(name))
        first.close()
        self.conn.send(self.topic + ".a.b", "while away")
        self.client.sync()
        second = self.connect(headers=identity)
        second.conn.subscribe(self.topic + ".>", "t", headers=name)
        got = second.next()
        self.assertEqual((got.body, got.headers["destination"]), (b"while away", self.topic + ".a.b"))

    def test_request_and_reply(self):
        server = self.connect()
        server.conn.subscribe(self.queue, "s")
        self.conn.send(self.queue, "ping", headers={"reply-to": "/temp-queue/r"})
        server.conn.send(server.next().headers["reply-to"], "pong")
        got = self.client.next()
        self.assertEqual((got.body, got.headers["subscription"]), (b"pong", "/temp-queue/r"))


class Version11(Version10):
    kind = stomp.Connection11

    def settle(self, how, frame, **options):
        how(frame.headers["message-id"], frame.headers["subscription"], **options)

    def test_nack_redelivers(self):
        self.conn.send(self.queue, "again")
        self.conn.subscribe(self.queue, "s", ack="client-individual")
        self.settle(self.conn.nack, self.client.next())
        self.assertEqual(self.client.next().headers["redelivered"], "true")

    def test_escaping(self):
        value = "a:b\nc\\d"
        self.conn.send(self.queue, "", headers={"odd": value})
        self.conn.subscribe(self.queue, "s")
        self.assertEqual(self.client.next().headers["odd"], value)


class Version12(Version11):
    kind = stomp.Connection12

    def settle(self, how, frame, **options):
        how(frame.headers["ack"], **options)

    def test_heartbeats(self):
        client = self.connect(heartbeats=(0, 1000), heart_beat_receive_scale=PATIENCE)
        for _ in range(2):
            client.beats.get(timeout=PATIENCE)

    def test_virtual_topic_and_wildcard(self):
        name = uuid.uuid4().hex
        self.conn.subscribe(f"/queue/Consumer.A.VirtualTopic.{name},/queue/{name}.*", "s")
        for destination in (f"/topic/VirtualTopic.{name}", f"/queue/{name}.later"):
            self.conn.send(destination, destination)
            self.assertEqual(self.client.next().body.decode(), destination)

    def test_named_queue_with_arguments(self):
        name = uuid.uuid4().hex
        headers = {"x-queue-name": name, "durable": True, "auto-delete": False, "x-max-length": 1}
        self.conn.subscribe("/topic/" + name, "s", headers=headers)
        self.conn.unsubscribe("s")
        for body in ("old", "new"):
            self.conn.send("/topic/" + name, body)
        self.conn.subscribe("/amq/queue/" + name, "s")
        self.assertEqual(self.client.next().body, b"new")

    def test_error_names_the_cause(self):
        client = Client(self.kind)
        client.conn.subscribe(self.queue, "s", headers={"selector": "weight >", "receipt": "r"})
        error = client.errors.get(timeout=PATIENCE)
        self.assertIn("selector", error.headers["message"])
        self.assertEqual(error.headers["receipt-id"], "r")


unittest.main(argv=sys.argv[:1])
