"""What programs do with pika's blocking connection."""
import datetime
import decimal
import os
import unittest

import pika
from pika import exceptions

URL = os.environ["AMQP_URL"] + "%2f"


class Pika(unittest.TestCase):
    def setUp(self):
        self.connection = pika.BlockingConnection(pika.URLParameters(URL + "?frame_max=8192"))
        self.addCleanup(self.connection.close)
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()
        self.queue = self.channel.queue_declare("", exclusive=True).method.queue

    def test_properties_and_a_large_body_come_back(self):
        sent = pika.BasicProperties(
            content_type="application/json", content_encoding="", delivery_mode=2, priority=0,
            correlation_id="7", reply_to="answers", expiration="600000", message_id="m", timestamp=0,
            type="order", user_id="guest", app_id="shop", cluster_id="c",
            headers={"text": "é", "big": 2**40, "yes": True, "none": None, "raw": b"\xff",
                     "price": decimal.Decimal("1.25"), "when": datetime.datetime(2026, 1, 31, 9),
                     "list": [1, "a", {"deep": []}]})
        body = os.urandom(300_000)
        self.channel.basic_publish("", self.queue, body, sent)
        _, got, got_body = self.channel.basic_get(self.queue, auto_ack=True)
        self.assertEqual(vars(got), vars(sent))
        self.assertEqual(got_body, body)

    def test_a_nack_redelivers_in_place(self):
        for body in b"a", b"b":
            self.channel.basic_publish("", self.queue, body)
        self.channel.basic_qos(prefetch_count=1)
        seen = []
        for method, _, body in self.channel.consume(self.queue):
            seen.append((body, method.redelivered))
            settle = self.channel.basic_nack if len(seen) == 1 else self.channel.basic_ack
            settle(method.delivery_tag)
            if body == b"b":
                break
        self.assertEqual(seen, [(b"a", False), (b"a", True), (b"b", False)])

    def test_refusals_reach_the_publisher(self):
        with self.assertRaises(exceptions.UnroutableError):
            self.channel.basic_publish("", "pika.nowhere", b"", mandatory=True)
        self.channel.queue_declare(
            "pika.full", exclusive=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
        self.channel.basic_publish("", "pika.full", b"")
        with self.assertRaises(exceptions.NackError):
            self.channel.basic_publish("", "pika.full", b"")
        with self.assertRaisesRegex(exceptions.ChannelClosedByBroker, "404.*NOT_FOUND"):
            self.channel.basic_publish("pika.nowhere", "", b"")

    def test_a_transaction(self):
        channel = self.connection.channel()
        channel.tx_select()
        channel.basic_publish("", self.queue, b"undone")
        channel.tx_rollback()
        channel.basic_publish("", self.queue, b"kept")
        self.assertIsNone(channel.basic_get(self.queue)[0])
        channel.tx_commit()
        self.assertEqual(channel.basic_get(self.queue)[2], b"kept")

    def test_direct_reply_to(self):
        answers = []
        self.channel.basic_consume("amq.rabbitmq.reply-to", lambda *args: answers.append(args[3]), auto_ack=True)
        self.channel.basic_publish("", self.queue, b"ping", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
        _, request, _ = self.channel.basic_get(self.queue, auto_ack=True)
        self.assertTrue(request.reply_to.startswith("amq.rabbitmq.reply-to."), request.reply_to)
        with pika.BlockingConnection(pika.URLParameters(URL)) as server:
            server.channel().basic_publish("", request.reply_to, b"pong")
        while not answers:
            self.connection.process_data_events(None)
        self.assertEqual(answers, [b"pong"])

    def test_a_wrong_password(self):
        with self.assertRaisesRegex(exceptions.ProbableAuthenticationError, "403"):
            pika.BlockingConnection(pika.URLParameters(URL.replace("guest:guest", "nobody:wrong")))


if unittest.main(exit=False).result.wasSuccessful():
    print("ok")
