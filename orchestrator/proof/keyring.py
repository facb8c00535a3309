"""The key that a process signs with, and the public keys that it trusts. None of them comes from the database."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from orchestrator.settings import Settings
from orchestrator_client import values
from orchestrator_client.receipts import tokens
from orchestrator_client.values import JsonObject

# Changing this changes everybody's key.
_PURPOSE = b"orchestrator: receipts and seals"


class Keyring:
    """A key's `kid` is its public half, so the `kid` is all that is needed to go on trusting a retired key."""

    def __init__(self, settings: Settings) -> None:
        secret = settings.receipt_key or settings.signing_key
        self._private = _derive(secret.get_secret_value()) if secret else None
        self.kid = tokens.encode(self._private.public_key().public_bytes_raw()) if self._private else None
        self.trusted = {kid: tokens.decode(kid) for kid in [self.kid, *settings.retired_keys] if kid}

    @property
    def can_sign(self) -> bool:
        return self._private is not None

    def sign(self, claims: JsonObject, token_type: str) -> str:
        assert self._private
        header = {"alg": tokens.ALGORITHM, "kid": self.kid, "typ": token_type}
        message = ".".join(tokens.encode(values.dumps(part).encode()) for part in (header, claims))
        return f"{message}.{tokens.encode(self._private.sign(message.encode()))}"

    def key_set(self) -> JsonObject:
        """As JWKS, with the current key first."""
        common = {"kty": "OKP", "crv": "Ed25519", "use": "sig", "alg": tokens.ALGORITHM}
        return {"keys": [common | {"kid": kid, "x": kid} for kid in self.trusted]}


def read_token(token: str, keys: tokens.PublicKeys, token_type: str) -> JsonObject:
    """Raises BadToken. A trail has many tokens, and this library checks them twenty times as fast as the client's."""
    return tokens.read(token, keys, token_type, _signature_holds)


def _signature_holds(key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def _derive(secret: str) -> Ed25519PrivateKey:
    seed = HKDF(SHA256(), length=32, salt=None, info=_PURPOSE).derive(secret.encode(errors="surrogateescape"))
    return Ed25519PrivateKey.from_private_bytes(seed)
