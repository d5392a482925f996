"""Publishes a declaration over AMQP, and prints the other agencies' answers."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pika

from signing import sign

body = Path(sys.argv[1]).read_bytes()
declaration = ElementTree.fromstring(body)
login = pika.PlainCredentials("customs", os.environ["CUSTOMS_PASSWORD"])
with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", 5672, credentials=login)) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    channel.basic_publish("amq.topic", "declarations", body, pika.BasicProperties(
        content_type="application/xml", message_id=declaration.get("id"), delivery_mode=2,
        headers={"jws": sign(body, "customs", "ES256")}))

    awaited = {"tax"} if declaration.find("item[@restricted]") is None else {"tax", "police"}
    for method, properties, answer in channel.consume("customs.answers"):
        signer = properties.headers["signed_by"]
        print(f"signed by {signer}: {answer.decode()}", flush=True)
        channel.basic_ack(method.delivery_tag)
        awaited.discard(signer)
        if not awaited:
            break
