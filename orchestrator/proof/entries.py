"""An entry of the trail as it is stored, and the fingerprint that a seal keeps of it.

Each digest is keyed with a random salt that is stored in the entry's own row. Removing the row removes the salt, and
nothing can then be guessed from the digest. Seals outlast releases, so what goes into a digest must never change.
"""

import hashlib
import hmac
from typing import Any, Literal, NamedTuple

from orchestrator_client import values
from orchestrator_client.receipts import digests, tokens
from orchestrator_client.values import JsonObject

Kind = Literal["change", "decision", "event", "version"]
# An entry's position in the trail: when it was listed (see `store/audit/audit_order.py`), the id of its run, change or
# workflow, its sequence or version number, and its kind.
Position = tuple[float, str, int, str]

# The columns that are sealed, besides those in the place.
COLUMNS: dict[Kind, tuple[str, ...]] = {
    "change": ("at", "kind", "actor", "credential", "disabled_user", "data"),
    "decision": ("at", "number", "workflow_id", "actor", "person", "retry_key", "body"),
    "event": ("at", "kind", "remark_on", "body", "brief"),
    "version": ("created_at", "created_by", "format", "document", "definition"),
}
# Who decided, which way and when. Erasing empties every other field of a decision, including any added later.
OUTLASTS_ERASING = (
    *("actor", "person", "on_behalf_of", "credential"),
    *("operation", "status", "outcome", "closed_gate", "lapsed"),
    *("at", "seq", "number", "node_id", "stage"),
)


class Entry(NamedTuple):
    place: Position
    salt: str | None
    # The values of `COLUMNS`. The first is the entry's own time.
    columns: tuple[Any, ...]


class Fingerprint(NamedTuple):
    place: Position
    at: float
    # A step may end long after its run, so retention may remove such an event while it is still young.
    of_step: bool
    # None for a decision that has been erased.
    whole: str | None
    # Only for a decision: the digest of what outlasts erasing, and whether the vote has lapsed.
    kept: str | None = None
    lapsed: bool = False


def fingerprint(entry: Entry) -> Fingerprint:
    if entry.place[3] == "decision":
        return _of_decision(entry)
    of_step = entry.place[3] == "event" and str(entry.columns[1]).startswith("step")
    return Fingerprint(entry.place, entry.columns[0], of_step, _digest(entry.salt, _joined(entry.columns)))


def salt_after_erasing(salt: str | None) -> str:
    """The salt for the fields that erasing keeps. The original salt cannot be worked out from it."""
    return hashlib.sha256((salt or "").encode()).hexdigest()[:32]


def describe(place: Position) -> str:
    _, owner, number, kind = place
    if kind == "change":
        return f"Change {owner}"
    return f"Version {number} of '{owner}'" if kind == "version" else f"{kind.capitalize()} {number} of run {owner}"


def _of_decision(entry: Entry) -> Fingerprint:
    """Empty fields are ignored: when lapsing or erasing rewrites a body, a newer release adds its own empty fields."""
    *columns, retry_key, body = entry.columns
    try:
        fields: JsonObject = {name: value for name, value in values.loads(body).items() if value}
    except (ValueError, TypeError, AttributeError):
        fields = {"unreadable": str(body)}
    lapsed = bool(fields.pop("lapsed", False))
    kept = _joined([*columns, *(fields.pop(name, None) for name in OUTLASTS_ERASING if name != "lapsed")])
    if fields == {"erased": True} and retry_key is None:
        return Fingerprint(entry.place, columns[0], False, None, _digest(entry.salt, kept), lapsed)
    whole = _digest(entry.salt, _joined([retry_key]) + digests.canonical(fields))
    return Fingerprint(entry.place, columns[0], False, whole, _digest(salt_after_erasing(entry.salt), kept), lapsed)


def _joined(parts: Any) -> bytes:
    """Each part follows its type and length, so that no two lists give the same bytes."""
    texts = ((type(part).__name__, str(part)) for part in parts)
    return "".join(f"{kind}:{len(text)}:{text}" for kind, text in texts).encode()


def _digest(salt: str | None, content: bytes) -> str:
    return tokens.encode(hmac.digest(str(salt or "").encode(), content, "sha256"))
