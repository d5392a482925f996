"""An aiosmtpd server that prints each mail as a line of JSON, as Python's own parser reads it.

Usage: mailserver.py PORT none|starttls|implicit [CERT KEY]

It refuses nobody@ for good, and grey@ the first time. With TLS it wants the login shop/secret,
or XOAUTH2 with an access token that oauthtest has issued.
"""

import asyncio
import email
import email.policy
import json
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

SMTP.line_length_limit = 12288  # what RFC 4954 asks for an AUTH response

port, mode = int(sys.argv[1]), sys.argv[2]


class Handler:
    greylisted = False

    async def auth_XOAUTH2(self, server, arguments):
        response = await server.challenge_auth("")
        return AuthResult(success=response.startswith(b"user=shop\x01auth=Bearer access-"), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 5.1.1 No such user"
        if address.startswith("grey@") and not self.greylisted:
            self.greylisted = True
            return "451 4.7.1 Greylisted"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        text, html = mail.get_body(("plain",)), mail.get_body(("html",))
        report = {
            "to": envelope.rcpt_tos,
            "id": mail["Message-ID"],
            "subject": mail["Subject"],
            "names": [a.display_name for a in mail["To"].addresses],
            "text": text and text.get_content(),
            "html": html and html.get_content(),
            "files": {a.get_filename(): a.get_payload(decode=True).hex() for a in mail.iter_attachments()},
            "defects": sum(len(part.defects) for part in mail.walk()),
        }
        print("MAIL", json.dumps(report), flush=True)
        return "250 OK"


def authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=(login.login, login.password) == (b"shop", b"secret"), handled=False)


async def main():
    handler, context, options = Handler(), None, {}
    if mode != "none":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[3], sys.argv[4])
        options = {"authenticator": authenticate, "auth_required": True}
    if mode == "starttls":
        options |= {"tls_context": context, "require_starttls": True}
    if mode == "implicit":
        options |= {"auth_require_tls": False, "auth_exclude_mechanism": ["PLAIN"]}
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(handler, hostname="localhost", **options),
        "127.0.0.1",
        port,
        ssl=context if mode == "implicit" else None,
    )
    await server.serve_forever()


asyncio.run(main())
