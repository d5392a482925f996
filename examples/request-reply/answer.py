"""Answers questions about prices, whichever protocol they were asked in."""

import pika

PRICES = {b"bolt": "0.20", b"nut": "0.05"}

with pika.BlockingConnection(pika.URLParameters("amqp://guest:guest@127.0.0.1:5672/")) as hub:
    channel = hub.channel()
    channel.queue_declare("prices", durable=True)
    for method, request, article in channel.consume("prices"):
        reply = pika.BasicProperties(correlation_id=request.correlation_id)
        channel.basic_publish("", request.reply_to, PRICES.get(article, "unknown"), reply)
        channel.basic_ack(method.delivery_tag)
