"""Mails the orders in a queue, as a careful script would: one SMTP connection,
a prefetch, and an acknowledgement after each mail.

Usage: smtp.py BROKER_HOST:PORT SMTP_HOST:PORT. It begins at a line on standard input.
"""

import json
import smtplib
import sys
from email.mime.text import MIMEText
from email.utils import formatdate, make_msgid

import pika

channel = pika.BlockingConnection(pika.URLParameters(f"amqp://guest:guest@{sys.argv[1]}")).channel()
channel.basic_qos(prefetch_count=100)
print("ready", flush=True)
sys.stdin.readline()

with smtplib.SMTP(sys.argv[2], local_hostname="localhost") as server:
    for delivery, _, body in channel.consume("mail"):
        order = json.loads(body)
        mail = MIMEText(f"Dear {order['name']},\n\n{order['text']}\n")
        mail["From"] = "shop@example.org"
        mail["To"] = ", ".join(order["recipients"])
        mail["Subject"] = f"Order {order['id']}"
        mail["Date"] = formatdate()
        mail["Message-ID"] = make_msgid(domain="example.org")
        server.sendmail(mail["From"], order["recipients"], mail.as_string())
        channel.basic_ack(delivery.delivery_tag)
