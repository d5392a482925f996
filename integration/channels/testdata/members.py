"""The life of a channel, with stomp.py and pika. Usage: members.py begin|end STOMP AMQP"""
import json
import queue
import sys

import pika
import stomp
from jwcrypto import jwk, jws

PHASE = sys.argv[1]
(HOST, STOMP), (_, AMQP) = (address.rsplit(":", 1) for address in sys.argv[2:])
ADMINISTRATION = "sluice.administration"


def same(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def password(name):
    return name if name in ("admin", "visitor") else f"password-of-{name}"


class Stomp(stomp.ConnectionListener):
    def __init__(self, name):
        self.name, self.replies, self.inbox, self.receipts = name, queue.Queue(), queue.Queue(), queue.Queue()
        self.connection = stomp.Connection12([(HOST, int(STOMP))])
        self.connection.set_listener("", self)
        self.connection.connect(name, password(name), wait=True)
        self.connection.subscribe("/temp-queue/replies", id="replies")

    def on_message(self, frame):
        (self.inbox if frame.headers["subscription"] == "inbox" else self.replies).put(frame)

    def on_receipt(self, frame):
        self.receipts.put(None)

    def on_error(self, frame):
        self.receipts.put(frame.headers["message"])

    def send(self, to, body, **headers):
        self.connection.send(to, body, headers=headers, receipt="r")
        return self.receipts.get(timeout=60)

    def ask(self, request, to=ADMINISTRATION, **arguments):
        same(self.send(f"/topic/{to}", json.dumps({"request": request, **arguments}), **{"reply-to": "/temp-queue/replies"}), None)
        return json.loads(self.replies.get(timeout=60).body)

    def listen(self):
        self.connection.subscribe(f"/queue/sluice.inbox.{self.name}", id="inbox")

    def next(self):
        return self.inbox.get(timeout=60)


class Amqp:
    def __init__(self, name):
        self.name = name
        self.connection = pika.BlockingConnection(pika.ConnectionParameters(HOST, int(AMQP), credentials=pika.PlainCredentials(name, password(name))))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()
        self.replies = self.channel.queue_declare("", exclusive=True).method.queue

    def ask(self, request, to=ADMINISTRATION, **arguments):
        self.channel.basic_publish("amq.topic", to, json.dumps({"request": request, **arguments}),
                                   pika.BasicProperties(reply_to=self.replies, correlation_id="7"), mandatory=True)
        _, properties, body = self.channel.basic_get(self.replies, auto_ack=True)
        same((properties.correlation_id, properties.user_id), ("7", ADMINISTRATION))
        return json.loads(body)

    def next(self):
        _, properties, body = self.channel.basic_get(f"sluice.inbox.{self.name}", auto_ack=True)
        return properties and (properties.user_id, (properties.headers or {}).get("channel"), json.loads(body))


def begin():
    guest, admin = Stomp("visitor"), Amqp("admin")
    for name in ("m1", "m2", "m3", "m4"):
        same(guest.ask("register", member=name, password=password(name))["result"], "pending")
    same(guest.ask("approve", member="m1")["ok"], False)
    for applicant in admin.ask("status")["applicants"]:
        same(admin.ask("approve", member=applicant["name"])["result"], "registered")

    m1, m2 = Stomp("m1"), Amqp("m2")
    m1.listen()
    m1.ask("add-subject", subject="trade")
    m2.ask("add-subject", subject="tariffs", parent="trade")
    steps = [{"validate": {"json_schema_inline": '{"required": ["n"]}'}}, {"transform": {"jq": ".seen = true"}}]
    same(m1.ask("create", channel="c", subjects=["tariffs"], settings={"steps": steps})["result"], "created")
    for record in ("audit", "track"):
        same(m1.ask(record, "sluice.supervisory.c", action="start", keep={"for": "1d"})["ok"], True)
    same([entry["topic"] for entry in m2.ask("find", subject="trade")["entries"]], ["/topic/sluice.channel.c"])
    same(m2.ask("join", "sluice.supervisory.c")["result"], "asked")
    same(json.loads(m1.next().body), {"notice": "asked", "channel": "c", "member": "m2"})
    same(m1.ask("admit", "sluice.supervisory.c", member="m2")["result"], "subscribed")
    same(m2.next()[2]["notice"], "subscribed")
    for name in ("m3", "m4"):
        same(m1.ask("admit", "sluice.supervisory.c", member=name)["result"], "invited")

    same(m1.send("/queue/sluice.outbox.m1", '{"n": 1}', channel="c"), None)
    same(m2.next(), ("m1", "c", {"n": 1, "seen": True}))
    m2.channel.queue_declare("sluice.outbox.m2", durable=True)
    m2.channel.basic_publish("", "sluice.outbox.m2", '{"n": 2}', pika.BasicProperties(headers={"channel": "c"}, message_id="second"))
    frame = m1.next()
    same((frame.headers["user-id"], json.loads(frame.body)["n"]), ("m2", 2))
    same(m2.next(), None)

    same([json.loads(each["body"])["n"] for each in m1.ask("audit", channel="c", sender="m1")["messages"]], [1])
    same(m2.ask("audit", channel="c")["ok"], False)
    same([journey["message_id"] for journey in m2.ask("track", channel="c")["journeys"]], ["second"])
    same(len(m1.ask("track", channel="c")["journeys"]), 2)
    assert "rejected the message" in m1.send("/topic/sluice.channel.c", "{}")


SCHEMA = '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="n" type="integer"/></schema>'
STYLESHEET = """<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"><output method="text"/>
<template match="/">{"n": <value-of select="%s"/>}</template></stylesheet>"""


def signed_xml():
    owner, key = Amqp("m1"), jwk.JWK.generate(kty="EC", crv="P-256")
    owner.ask("create", channel="xml", open=True)

    def configure(select):
        return owner.ask("configure", channel="xml", settings={"steps": [
            {"authenticate": {"keys_inline": {"m2": [key.export_to_pem().decode()]}}},
            {"validate": {"xml_schema_inline": SCHEMA}}, {"transform": {"xslt_inline": STYLESHEET % select}}]})

    def post(body, signed):
        token = jws.JWS(signed.encode())
        token.add_signature(key, protected={"alg": "ES256"})
        head, _, signature = token.serialize(compact=True).split(".")
        return Stomp("m2").send("/queue/sluice.outbox.m2", body, channel="xml", jws=f"{head}..{signature}")

    assert "document()" in configure("document('other.xml')")["error"]
    same(configure("n")["result"], "configured")
    Amqp("m2").ask("join", channel="xml")
    owner.channel.queue_purge("sluice.inbox.m1")
    assert "signature does not fit" in post("<n>7</n>", "<n>8</n>")
    assert "not a valid value" in post("<n>x</n>", "<n>x</n>")
    same(post("<n>7</n>", "<n>7</n>"), None)
    same([owner.next(), owner.next()], [("m2", "xml", {"n": 7}), None])
    owner.ask("destroy", channel="xml")


def end():
    m1, m2 = Stomp("m1"), Amqp("m2")
    same([m2.next(), m2.next(), m2.next()], [("m3", "c", {"n": 3, "seen": True}), ("m4", "world", "hello"), None])
    m1.ask("retain", channel="c", action="start", keep={"max_bytes": "1MiB"})
    same(m1.ask("retain", channel="c", action="pull")["ok"], True)
    same(m1.send("/topic/sluice.channel.c", '{"n": 4}'), None)
    same(m2.ask("pull", channel="c")["pulled"], 1)
    same(m2.next()[2]["n"], 4)

    same(m2.ask("leave", "sluice.supervisory.c")["result"], "left")
    same(m1.send("/topic/sluice.channel.c", '{"n": 5}'), None)
    same(m2.next(), None)
    signed_xml()
    same(m1.ask("destroy", channel="c")["result"], "destroyed")
    for member in (m1, m2):
        same(member.ask("unregister")["result"], "unregistered")
    try:
        Amqp("m2")
    except pika.exceptions.ProbableAuthenticationError:
        return
    raise AssertionError("m2 can still log in")


{"begin": begin, "end": end}[PHASE]()
