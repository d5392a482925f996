"""Usage: consume.py URL. Prints the first message on the queue "files" as JSON."""

import base64
import json
import sys

import pika

with pika.BlockingConnection(pika.URLParameters(sys.argv[1])) as connection:
    channel = connection.channel()
    channel.queue_declare("files", durable=True)
    method, properties, body = next(channel.consume("files"))
    print(json.dumps({
        "name": properties.headers["file_name"],
        "size": properties.headers["file_size"],
        "body": base64.b64encode(body).decode(),
    }))
    channel.basic_ack(method.delivery_tag)
