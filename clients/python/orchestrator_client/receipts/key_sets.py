"""Reads a server's public keys from a file, an address or their JSON."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from orchestrator_client import values
from orchestrator_client.errors import SetupError, Unavailable
from orchestrator_client.loopback import LOOPBACK
from orchestrator_client.receipts import tokens

KeySource = str | PathLike[str] | Mapping[str, Any]

ROUTE = "/.well-known/jwks.json"
_KEY_BYTES = 32
_MOST_BYTES = 1024 * 1024
_TIMEOUT_SECONDS = 10


def load(source: KeySource) -> tokens.PublicKeys:
    """Keys of other kinds are passed over, so that one set may serve several systems."""
    named = "What was given as the keys" if isinstance(source, Mapping) else str(source)[:200]
    try:
        key_set = source if isinstance(source, Mapping) else values.parse(_read(str(source)))
        usable = [each for each in key_set["keys"] if each.get("crv") == "Ed25519"]
        keys = {each["kid"]: tokens.decode(each["x"]) for each in usable}
    except (ValueError, KeyError, TypeError, AttributeError):
        keys = {}
    if not keys or any(len(key) != _KEY_BYTES for key in keys.values()):
        raise SetupError(f"{named} is not a set of Ed25519 public keys. Use a server's {ROUTE}, or a copy of it.")
    return keys


def _read(place: str) -> bytes:
    if place.lower().startswith(("http://", "https://")):
        return _fetch(place)
    try:
        with Path(place).open("rb") as file:
            return file.read(_MOST_BYTES)
    except OSError as error:
        raise SetupError(f"Cannot read the keys in {place[:200]}: {error.strerror}") from None


def _fetch(url: str) -> bytes:
    import httpx2  # Slow to import, and a file needs none.

    body = b""
    try:
        by_proxy = httpx2.URL(url).host not in LOOPBACK  # A proxy cannot reach this machine's loopback address.
        with httpx2.stream("GET", url, timeout=_TIMEOUT_SECONDS, trust_env=by_proxy) as response:
            if response.status_code != 200:
                raise SetupError(f"{url} answered with {response.status_code}. The keys are at a server's {ROUTE}.")
            for piece in response.iter_bytes():
                body += piece
                if len(body) > _MOST_BYTES:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Unavailable(f"Cannot fetch the keys from {url}: {error}") from None
    return body
