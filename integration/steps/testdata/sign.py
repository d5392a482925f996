"""keys DIR writes a key for each algorithm; send DIR URL signs with each, through jwcrypto and pika."""

import base64
import json
import pathlib
import ssl
import sys

import pika
from jwcrypto import jwk, jws

RSA = {"kty": "RSA", "size": 2048}
KEYS = {
    "RS256 RS384 RS512 PS256 PS384 PS512": RSA,
    "ES256": {"kty": "EC", "crv": "P-256"},
    "ES384": {"kty": "EC", "crv": "P-384"},
    "ES512": {"kty": "EC", "crv": "P-521"},
    "EdDSA": {"kty": "OKP", "crv": "Ed25519"},
}
folder = pathlib.Path(sys.argv[2])


def sign(body, key, header):
    token = jws.JWS(body)
    token.add_signature(key, protected=json.dumps(header))
    token.detach_payload()
    return token.serialize(compact=True)


def send(body, signature):
    try:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("", "signed", body, pika.BasicProperties(headers={"jws": signature}))
        return "accepted"
    except (pika.exceptions.NackError, pika.exceptions.ChannelClosedByBroker):
        return "refused"


def attempt(name, key, header):
    signature = sign(name.encode(), key, header)
    print(name, send(name, signature), send(name + "!", signature))


if sys.argv[1] == "keys":
    with open(folder / "ann.pem", "wb") as public:
        for algorithms, kind in KEYS.items():
            key = jwk.JWK.generate(**kind)
            (folder / algorithms).write_text(key.export())
            public.write(key.export_to_pem())
else:
    connection = pika.BlockingConnection(pika.URLParameters(sys.argv[3]))
    for algorithms in KEYS:
        key = jwk.JWK.from_json((folder / algorithms).read_text())
        for algorithm in algorithms.split():
            attempt(algorithm, key, {"alg": algorithm})
    attempt("unencoded", key, {"alg": "EdDSA", "b64": False, "crit": ["b64"]})
    der = ssl.PEM_cert_to_DER_cert(pathlib.Path(sys.argv[4]).read_text())
    key = jwk.JWK.from_pem(pathlib.Path(sys.argv[5]).read_bytes())
    attempt("certified", key, {"alg": "ES256", "x5c": [base64.b64encode(der).decode()]})
