"""Reads a topic's retained messages with pika and stomp.py, as from a RabbitMQ stream."""
import datetime
import queue
import sys

import pika
import stomp

PATIENCE = 60
amqp_address, stomp_address = sys.argv[1:]
connection = pika.BlockingConnection(pika.URLParameters(f"amqp://guest:guest@{amqp_address}/"))
sender = connection.channel()
sender.confirm_delivery()


def equal(got, want):
    assert got == want, f"got {got}, want {want}"


def publish(topic, *bodies):
    for body in bodies:
        # Mandatory: a topic that retains has somewhere to put it. The header is a forgery.
        sender.basic_publish("amq.topic", topic, body, pika.BasicProperties(headers={"x-stream-offset": 1}), mandatory=True)


def consume(name, offset, count):
    channel = connection.channel()
    channel.basic_qos(prefetch_count=1)
    got = []
    for method, properties, body in channel.consume(name, arguments={"x-stream-offset": offset}, inactivity_timeout=PATIENCE):
        got.append((body.decode(), properties.headers["x-stream-offset"]))
        channel.basic_ack(method.delivery_tag)
        if len(got) == count:
            channel.close()
            return got


class Stomp(stomp.ConnectionListener):
    def __init__(self, destination, headers):
        host, port = stomp_address.split(":")
        self.frames = queue.Queue()
        self.connection = stomp.Connection12([(host, int(port))])
        self.connection.set_listener("", self)
        self.connection.connect("guest", "guest", wait=True)
        self.connection.subscribe(destination, "1", ack="client-individual", headers={"receipt": "r", "prefetch-count": "2", **headers})
        self.answer = self.frames.get(timeout=PATIENCE)

    def on_message(self, frame):
        self.frames.put(frame)

    on_receipt = on_error = on_message

    def take(self, count):
        got = []
        for _ in range(count):
            frame = self.frames.get(timeout=PATIENCE)
            self.connection.ack(frame.headers["ack"])
            got.append((frame.body, int(frame.headers["x-stream-offset"])))
        return got

    def close(self):
        self.connection.disconnect(receipt="bye")
        equal(self.frames.get(timeout=PATIENCE).cmd, "RECEIPT")


publish("prices.eu", "a", "b", "c")
log = consume("prices.eu", "first", 3)
equal([body for body, _ in log], ["a", "b", "c"])
equal(consume("/topic/prices.eu", log[0][1] + 1, 2), log[1:])
equal(consume("prices.eu", "last", 1), log[2:])
equal(consume("prices.eu", "1h", 3), log)
equal(consume("prices.eu", datetime.datetime(2020, 1, 1), 3), log)
for name, offset, words in [("prices.eu", "yesterday", "is not an offset"), ("news", "first", "retains no messages")]:
    try:
        consume(name, offset, 1)
        sys.exit(f"{name} from {offset} was accepted")
    except pika.exceptions.ChannelClosedByBroker as refusal:
        assert words in refusal.reply_text, refusal

old = Stomp("/topic/prices.eu", {"x-stream-offset": f"offset={log[1][1]}"})
new = Stomp("/topic/prices.eu", {"x-stream-offset": "next"})
publish("prices.eu", "d")
live = new.take(1)
equal(live[0][0], "d")
equal(old.take(3), log[1:] + live)
equal(Stomp("/topic/prices.eu", {"x-stream-offset": "timestamp=1600000000", "selector": "JMS_SLUICE_Body = 'c'"}).take(1), log[2:])
assert "not a stream" in Stomp("/queue/q", {"x-stream-offset": "first"}).answer.body

durable = {"durable-subscription-name": "daily"}
Stomp("/topic/reports", durable).close()
sender.queue_declare("inbox", durable=True)
sender.queue_bind("inbox", "amq.topic", "reports")
publish("reports", "r1", "r2", "r3")
equal(sender.queue_declare("inbox", passive=True).method.message_count, 0)
equal([sender.basic_get("inbox", auto_ack=True)[2] for _ in range(2)], [b"r1", b"r2"])
puller = Stomp("/topic/reports", {**durable, "x-pull": "2"})
equal([body for body, _ in puller.take(2)], ["r1", "r2"])
puller.close()
print("done")
