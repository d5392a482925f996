"""Sends mail to the hub with smtplib: send.py CA_FILE STARTTLS_ADDRESS TLS_ADDRESS."""

import smtplib
import ssl
import sys
from email.message import EmailMessage

context = ssl.create_default_context(cafile=sys.argv[1])


def order(subject):
    mail = EmailMessage()
    mail["From"] = "Zoë <zoe@example.org>"
    mail["To"] = "orders@shop.example"
    mail["Subject"] = subject
    mail.set_content("Grüße\n.\n..\n", charset="iso-8859-1", cte="8bit")
    mail.add_attachment(bytes(range(256)), "application", "pdf", filename="reçu 日本語 " * 8 + ".pdf")
    return mail


def refused(send):
    try:
        send()
    except smtplib.SMTPRecipientsRefused as error:
        return [code for code, _ in error.recipients.values()]
    except smtplib.SMTPResponseException as error:
        return [error.smtp_code]


with smtplib.SMTP(sys.argv[2]) as client:
    assert refused(lambda: client.send_message(order("in clear"))) == [530]

with smtplib.SMTP(*sys.argv[2].split(":")) as client:
    client.starttls(context=context)
    assert refused(lambda: client.send_message(order("relay"), to_addrs=["x@example.net"])) == [550]
    assert refused(lambda: client.sendmail("", "orders@x", "Subject: large\n\n" + "x" * (2 << 20))) == [552]
    others = client.send_message(order("Bestellung №1"), to_addrs=["orders@a", "orders@b", "x@example.net"])
    assert list(others) == ["x@example.net"]

with smtplib.SMTP_SSL(*sys.argv[3].split(":"), context=context) as client:
    client.login("guest", "guest")
    client.sendmail("zoe@example.org", "orders@a", order("Bestellung №2").as_bytes())
    client.send_message(order("Bestellung №3"), to_addrs=["orders@bücher.example"])
