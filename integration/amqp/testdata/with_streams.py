"""pika and stomp.py share a stream. It has to pass on the hub and on RabbitMQ; the argument is the STOMP address."""

import itertools
import os
import queue
import sys

import pika
import stomp

PATIENCE = 60
connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))


def equal(got, want):
    assert got == want, f"got {got}, want {want}"


def read(count, **arguments):
    channel = connection.channel()
    channel.basic_qos(prefetch_count=2)
    named = {"x-stream-" + name: value for name, value in arguments.items()}
    got = []
    for method, properties, body in itertools.islice(channel.consume("orders.log", arguments=named, inactivity_timeout=PATIENCE), count):
        got.append((properties.headers["x-stream-offset"], body.decode()))
        channel.basic_ack(method.delivery_tag)
    channel.close()
    return got


class Listener(stomp.ConnectionListener):
    frames = queue.Queue()

    def on_message(self, frame):
        self.frames.put(frame)

    on_error = on_message


sender = connection.channel()
sender.queue_declare("orders.log", durable=True, arguments={"x-queue-type": "stream", "x-max-age": "1D"})
sender.queue_bind("orders.log", "amq.topic", "orders.#")
sender.confirm_delivery()
for body, region in ("placed", "eu"), ("paid", "us"), ("shipped", "eu"):
    sender.basic_publish("amq.topic", "orders." + body, body, pika.BasicProperties(headers={"x-stream-filter-value": region}))

equal(read(2, offset="first"), [(0, "placed"), (1, "paid")])
equal(read(1, offset=2), [(2, "shipped")])
equal(read(2, offset="1h", filter=["eu"]), [(0, "placed"), (2, "shipped")])

host, port = sys.argv[1].split(":")
other = stomp.Connection12([(host, int(port))], vhost="/")
other.set_listener("", Listener())
other.connect("guest", "guest", wait=True)
other.subscribe("/amq/queue/orders.log", id="1", ack="client-individual", headers={"prefetch-count": 1, "x-stream-offset": "offset=2"})
other.send("/topic/orders.returned", "returned")
for want in ("2", "shipped"), ("3", "returned"):
    frame = Listener.frames.get(timeout=PATIENCE)
    equal((frame.headers.get("x-stream-offset"), frame.body), want)
    other.ack(frame.headers["ack"])
other.disconnect()

equal(read(1, offset="last"), [(3, "returned")])
print("ok")
