"""Detached signatures, as the authenticate step wants them."""

from pathlib import Path

from jwcrypto import jwk, jws


def sign(body: bytes, agency: str, algorithm: str) -> str:
    key = jwk.JWK.from_pem((Path(__file__).parent / "keys" / f"{agency}.key").read_bytes())
    token = jws.JWS(body)
    token.add_signature(key, protected={"alg": algorithm})
    token.detach_payload()
    return token.serialize(compact=True)
