"""Takes a message out of its wrappings: kombu's envelope, compression, and either of Celery's protocols."""

import base64
import bz2
import json
import lzma
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kombu import compression as celery_compression
from kombu.utils import json as celery_json

from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest, TooLarge
from orchestrator_client.values import Json

# The limit is on the body. An envelope holds that in base64, beside its headers.
LARGEST_ENVELOPE = limits.BODY_BYTES * 4 // 3 + limits.MIB // 4

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "application/x-gzip": zlib.decompressobj,
    "application/x-bz2": bz2.BZ2Decompressor,
    "application/x-lzma": lzma.LZMADecompressor,
}
_NOT_JSON = {"application/x-python-serialize": "pickle", "application/x-msgpack": "msgpack"}


@dataclass
class Envelope:
    body: bytes
    headers: Mapping[str, Any] = field(default_factory=dict)
    content_type: str | None = None


@dataclass(frozen=True)
class Call:
    """How Celery was asked to send a trigger."""

    task: Json
    id: Json
    args: Json
    eta: Json
    expires: Json


def unwrap(envelope: Envelope) -> tuple[Json, Call | None]:
    """Returns what should be a trigger's fields. The envelope is left with the innermost body that could be read."""
    content = _read(envelope, LARGEST_ENVELOPE)
    if isinstance(content, dict) and isinstance(content.get("body"), str) and "properties" in content:
        _open(envelope, content)
        content = _read(envelope, limits.BODY_BYTES)
    _check_size(envelope, limits.BODY_BYTES)
    if "task" in envelope.headers and isinstance(content, list) and len(content) == 3:
        return content[1], _call({**envelope.headers, "args": content[0]})
    if isinstance(content, dict) and "task" in content and "workflow" not in content:  # Celery's protocol 1.
        return _parse(envelope, celery_json.loads).get("kwargs", {}), _call(content)
    return content, None


def task_body(received: Envelope) -> tuple[bytes, str | None]:
    """The JSON of a message that Celery sent, and the task's name if its headers have one."""
    envelope = Envelope(received.body, received.headers, received.content_type)
    if envelope.content_type is None:
        _open(envelope, json.loads(envelope.body))
    method = envelope.headers.get("compression")
    return celery_compression.decompress(envelope.body, method) if method else envelope.body, envelope.headers.get(
        "task"
    )


def task_call(content: Json, task: str | None) -> tuple[Json, Json, Json]:
    """The name, args and kwargs in a parsed `task_body`. Celery's protocol 1 has an object there, and 2 a list."""
    if isinstance(content, dict):
        return content["task"], content["args"], content["kwargs"]
    return task, content[0], content[1]


def _call(fields: Mapping[str, Any]) -> Call:
    return Call(*(fields.get(name) for name in ("task", "id", "args", "eta", "expires")))


def _open(envelope: Envelope, outer: dict[str, Any]) -> None:
    """A Redis list has no headers, so kombu puts them and the body in a JSON object."""
    try:
        encoded = outer["properties"].get("body_encoding") == "base64"
        headers = dict(outer.get("headers") or {})
        envelope.body = base64.b64decode(outer["body"]) if encoded else outer["body"].encode()
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidRequest(f"The message looks like kombu's envelope, but cannot be opened: {error}") from None
    envelope.headers, envelope.content_type = headers, str(outer.get("content-type"))


def _read(envelope: Envelope, limit: int) -> Json:
    if compression := envelope.headers.get("compression"):
        try:
            envelope.body = _DECOMPRESSORS[compression]().decompress(envelope.body, limit + 1)
        except Exception:
            raise InvalidRequest(
                f"The message cannot be decompressed as {compression}; use gzip, bzip2, lzma or no compression"
            ) from None
    _check_size(envelope, limit)
    if serializer := _NOT_JSON.get(envelope.content_type or ""):
        raise InvalidRequest(f'The message is in {serializer}, which is never read; send it with serializer="json"')
    # Celery writes a Decimal or a date as a tagged object. Read as Celery would, it is later stored as text.
    return _parse(envelope, celery_json.loads if "task" in envelope.headers else json.loads)


def _parse(envelope: Envelope, loads: Callable[[bytes], Json]) -> Json:
    try:
        return loads(envelope.body)
    except RecursionError:
        raise InvalidRequest(f"The message is nested deeper than the limit of {limits.NESTING} levels") from None
    except Exception as error:  # kombu hands a tagged value to its type unchecked, so anything may be raised.
        raise InvalidRequest(f"The message is not valid JSON: {error}") from None


def _check_size(envelope: Envelope, limit: int) -> None:
    if len(envelope.body) > limit:
        raise TooLarge(
            f"The message is larger than the limit of {limits.BODY_BYTES // limits.MIB} MiB, so only its start is "
            "kept. Store large data elsewhere, and send where it is."
        )
