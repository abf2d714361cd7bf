"""Encrypting part of an answer for the server that asked, so that the database can't give it away.

The asker makes a key pair for one question, and keeps the private key only in memory.
"""

from base64 import b64decode, b64encode

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)


class OneTimeKey:
    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = b64encode(self._private.public_key().public_bytes_raw()).decode()

    def unseal(self, sealed: str) -> bytes:
        return _SUITE.decrypt(b64decode(sealed), self._private)


def seal(content: bytes, public_key: str) -> str:
    key = X25519PublicKey.from_public_bytes(b64decode(public_key))
    return b64encode(_SUITE.encrypt(content, key)).decode()
