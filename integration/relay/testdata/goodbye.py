"""Holds a pika and a stomp.py connection until the hub ends them, and prints why.
Usage: goodbye.py AMQP_ADDRESS STOMP_ADDRESS"""
import queue
import sys

import pika
import stomp

errors = queue.Queue()


class Listener(stomp.ConnectionListener):
    def on_error(self, frame):
        errors.put(frame.headers["message"])


host, port = sys.argv[2].split(":")
stomper = stomp.Connection12([(host, int(port))])
stomper.set_listener("errors", Listener())
stomper.connect("guest", "guest", wait=True)
channel = pika.BlockingConnection(pika.URLParameters(f"amqp://{sys.argv[1]}/%2f")).channel()
channel.queue_declare("held", durable=True)
channel.basic_consume("held", lambda *delivery: None)
print("connected", file=sys.stderr, flush=True)
try:
    channel.start_consuming()
except pika.exceptions.ConnectionClosedByBroker as closed:
    print("pika:", closed.reply_code, file=sys.stderr)
print("stomp.py:", errors.get(timeout=60), file=sys.stderr)
