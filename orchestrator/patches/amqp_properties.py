"""Makes py-amqp deliver a message whose properties it cannot read, without them.

It raises on some headers, such as a time in milliseconds. That ends the connection, the message comes
back, and the queue is blocked for good. There is no hook, so this replaces an entry in its table of decoders.
"""

from typing import Any

from amqp import serialization, spec


def install() -> None:
    decoders: dict[int, Any] = serialization.PROPERTY_CLASSES
    decoders[spec.Basic.CLASS_ID] = _readable_properties


def _readable_properties(frame: bytes, offset: int) -> Any:
    try:
        return serialization.decode_properties_basic(frame, offset)
    except Exception:
        return {}, len(frame)
