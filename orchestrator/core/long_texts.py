"""A long reason is kept whole, and lists and pages give its beginning."""

from orchestrator_client import limits
from orchestrator_client.values import JsonObject

# What people write into an event's data. Comments have a limit now, but the first release stored any.
_WRITTEN = ("text", "reason")


def beginning(text: str, most_bytes: int = limits.COMMENT_BYTES) -> str:
    """As many whole characters as fit."""
    return text[:most_bytes].encode()[:most_bytes].decode(errors="ignore")


def shortened(data: JsonObject) -> JsonObject | None:
    """The data with its long texts cut and marked `truncated`, or None if it has no such text."""
    texts = {name: text for name in _WRITTEN if isinstance(text := data.get(name), str)}
    cut = {name: short for name, text in texts.items() if (short := beginning(text)) != text}
    return data | cut | {"truncated": True} if cut else None
