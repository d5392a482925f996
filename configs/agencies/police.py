"""Takes one referral over STOMP, and answers it."""

import os
import queue
from xml.etree import ElementTree

import stomp

from signing import sign


class Inbox(stomp.ConnectionListener, queue.SimpleQueue):
    def on_message(self, frame):
        self.put(frame)

    on_receipt = on_error = on_message


inbox = Inbox()
connection = stomp.Connection12([("127.0.0.1", 61613)])
connection.set_listener("", inbox)
connection.connect("police", os.environ["POLICE_PASSWORD"], wait=True)
connection.subscribe("/queue/police.referrals", id="1", ack="client-individual", headers={"prefetch-count": 1})

frame = inbox.get()
print(f"signed by {frame.headers['signed_by']}: {frame.body}")
referral = ElementTree.fromstring(frame.body)
granted = all(goods.text != "Ivory" for goods in referral.iter("goods"))
answer = ElementTree.tostring(ElementTree.Element("clearance", declaration=referral.get("declaration"), granted=str(granted).lower()))

# The referral is acknowledged only if the answer is accepted.
tx = connection.begin()
connection.send("/queue/customs.answers", answer, "application/xml", {"jws": sign(answer, "police", "EdDSA")}, transaction=tx)
connection.ack(frame.headers["ack"], transaction=tx)
connection.commit(tx, receipt="done")
while (frame := inbox.get()).cmd != "RECEIPT":
    if frame.cmd == "ERROR":
        raise SystemExit(frame.headers["message"])
connection.disconnect()
