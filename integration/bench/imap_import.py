"""The script that an IMAP flow replaces: imap_import.py IMAP_ADDRESS PASSWORD AMQP_ADDRESS EMIT.

It publishes each mail as a persistent message and waits for the confirm, then
prints how many there were and the seconds that they took.
"""

import base64
import email
import email.policy
import imaplib
import json
import sys
import time

import pika

imap_address, password, amqp_address, emit = sys.argv[1:]


def content(mail, kind):
    part = mail.get_body((kind,))
    return part.get_content() if part else ""


def as_json(raw):
    mail = email.message_from_bytes(raw, policy=email.policy.default)
    return json.dumps({
        "subject": mail["subject"],
        "from": mail["from"].addresses[0].addr_spec,
        "to": [address.addr_spec for address in mail["to"].addresses],
        "date": mail["date"].datetime.isoformat(),
        "message_id": mail["message-id"],
        "text": content(mail, "plain"),
        "html": content(mail, "html"),
        "attachments": [
            {
                "name": part.get_filename(),
                "type": part.get_content_type(),
                "data": base64.b64encode(part.get_payload(decode=True)).decode(),
            }
            for part in mail.iter_attachments()
        ],
    })


start = time.monotonic()
connection = pika.BlockingConnection(pika.URLParameters("amqp://guest:guest@" + amqp_address))
channel = connection.channel()
channel.queue_declare("mail", durable=True)
channel.confirm_delivery()
imap = imaplib.IMAP4(*imap_address.split(":"))
imap.login("bench", password)
imap.select("INBOX", readonly=True)
for uid in imap.uid("search", "ALL")[1][0].split():
    raw = imap.uid("fetch", uid, "(BODY.PEEK[])")[1][0][1]
    body = as_json(raw) if emit == "json" else raw
    channel.basic_publish("", "mail", body, pika.BasicProperties(delivery_mode=2))
seconds = time.monotonic() - start
print(channel.queue_declare("mail", passive=True).method.message_count, seconds)
connection.close()
imap.logout()
