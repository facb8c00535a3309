"""Reads compact JWS tokens that are signed with Ed25519."""

import base64
import re
from collections.abc import Callable, Mapping

from orchestrator_client import values
from orchestrator_client.values import JsonObject

ALGORITHM = "EdDSA"
# A token's `typ`. One key signs receipts and seals, so each reader says which type it expects.
RECEIPT = "JWT"
# The 32 bytes of each, by `kid`.
PublicKeys = Mapping[str, bytes]
# Whether a public key's owner signed a message with a signature.
SignatureCheck = Callable[[bytes, bytes, bytes], bool]

_COMPACT = re.compile(r"([\w-]++)\.([\w-]++)\.([\w-]*+)", re.ASCII)
_MALFORMED = "it is not a signed token, which is three parts of base64url joined by dots"


class BadToken(Exception):
    """Its message completes a sentence such as "The receipt is refused: ..."."""


class UnknownKey(BadToken):
    pass


def read(token: str, keys: PublicKeys, token_type: str, signature_holds: SignatureCheck) -> JsonObject:
    """The claims. Raises BadToken unless one of these keys signed it as a token of this type."""
    header, claims, signature = split(token)
    kid = header.get("kid")
    if header.get("alg") != ALGORITHM:
        raise BadToken(f"its algorithm is {str(header.get('alg'))[:20]!r}, and only {ALGORITHM} is accepted")
    if not isinstance(kid, str):
        raise BadToken("it names no key")
    if kid not in keys:
        raise UnknownKey(f"it names the key {kid[:80]!r}, which is not among the trusted keys")
    if not signature_holds(keys[kid], token.rpartition(".")[0].encode(), signature):
        raise BadToken("its signature does not hold")
    if header.get("typ", RECEIPT) != token_type or "crit" in header:
        raise BadToken("it is a token of another type")
    return claims


def split(token: str) -> tuple[JsonObject, JsonObject, bytes]:
    """The header, the claims and the signature, none of them verified."""
    if not (parts := _COMPACT.fullmatch(token)):
        raise BadToken(_MALFORMED)
    try:
        header, claims = (values.loads(decode(part).decode()) for part in parts.groups()[:2])
        signature = decode(parts[3])
    except ValueError:
        raise BadToken(_MALFORMED) from None
    if not isinstance(header, dict) or not isinstance(claims, dict):
        raise BadToken(_MALFORMED)
    return header, claims, signature


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decode(text: str) -> bytes:
    """Raises ValueError unless it is exactly what `encode` gives, so that no two texts are the same token."""
    data = base64.urlsafe_b64decode(text + "==")
    if encode(data) != text:
        raise ValueError("It is not base64url")
    return data
