"""The digest that a receipt holds in place of a value."""

import hashlib

import rfc8785

from orchestrator_client.values import Json

_LARGEST_EXACT_INTEGER = 2**53 - 1


def sha256(value: Json) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def canonical(value: Json) -> bytes:
    """The value's RFC 8785 form."""
    return rfc8785.dumps(_with_integers_as_text(value))


def _with_integers_as_text(value: Json) -> Json:
    """RFC 8785 has only doubles, which cannot tell large integers apart."""
    if isinstance(value, dict):
        return {key: _with_integers_as_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers_as_text, value))
    if isinstance(value, int) and abs(value) > _LARGEST_EXACT_INTEGER:
        return {"$int": str(value)}
    return value
