"""Checks a trail against its seals, holding one seal at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from orchestrator.proof import entries, seals
from orchestrator.proof.entries import Entry, Fingerprint, Position
from orchestrator.proof.keyring import read_token
from orchestrator.proof.seals import Removal, Seal
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.receipts import tokens
from orchestrator_client.values import JsonObject

_REMEMBERED_REMOVALS = 10_000
_RETIRED_KEY_HINT = "If that is an earlier key of yours, add it to ORCHESTRATOR_RETIRED_KEYS."


class Lapse(NamedTuple):
    """Marks a vote that lapsed after sealing for a valid cause: a withdrawn gate, an edit, or a run that is gone."""

    place: Position


# A trail lists each seal, then the entries that it covers, with the removals and lapses that explain changes to them.
Item = Seal | Entry | Removal | Lapse


class Tampered(Exception):
    """Names the first place at which the trail is not what was sealed."""


@dataclass
class Coverage:
    seals: int = 0
    last_sealed_at: float | None = None
    # Sealed entries by kind, including those that are erased or removed.
    entries: Counter[str] = field(default_factory=Counter)
    late: int = 0
    erased: int = 0
    removed: int = 0


def verify(
    trail: Iterable[Item],
    keys: tokens.PublicKeys,
    checkpoint: str | None = None,
    progress: Callable[[Coverage], None] = lambda _: None,
) -> Coverage:
    """Raises Tampered at the first fault."""
    walk = _Walk(keys, checkpoint.strip() if checkpoint is not None else None)
    for item in trail:
        if isinstance(item, Seal):
            walk.end_seal()
            progress(walk.coverage)
            walk.begin_seal(item)
        else:
            walk.take(item)
    walk.end_seal()
    if walk.checkpoint_number > walk.coverage.seals:
        raise Tampered(
            f"The trail has {walk.coverage.seals:,} seals, and the checkpoint is of seal {walk.checkpoint_number:,}. "
            "It was cut short or rolled back."
        )
    return walk.coverage


class _Walk:
    def __init__(self, keys: tokens.PublicKeys, checkpoint: str | None) -> None:
        self.coverage = Coverage()
        self._keys, self._checkpoint = keys, checkpoint
        self.checkpoint_number = 0 if checkpoint is None else _read_checkpoint(checkpoint, keys)
        self._previous: str | None = None
        self._read_removal = lru_cache(_REMEMBERED_REMOVALS)(lambda token: read_token(token, keys, seals.REMOVAL))
        # The state of the seal that is being checked.
        self._unseen: dict[Position, Fingerprint] = {}  # Sealed entries that have not turned up yet.
        self._stripped: list[Fingerprint] = []  # Decisions that look erased, which needs a signed removal.
        self._lapsed: set[Position] = set()  # Votes that have lapsed since, until a `Lapse` explains each.
        self._removals: dict[tuple[str, str], str | None] = {}
        self._fault: tuple[Position, str] | None = None

    def begin_seal(self, seal: Seal) -> None:
        number = self.coverage.seals + 1
        if seal.number != number:
            raise Tampered(f"Seal {number:,} is missing: the next one is numbered {seal.number}.")
        claims = self._read_seal(seal)
        if (claims["number"], claims["previous"]) != (number, self._previous):
            raise Tampered(f"Seal {number:,} does not follow the one before it: seals were replaced or reordered.")
        if claims["sha256"] != seal.digest:
            raise Tampered(f"Seal {number:,} was changed: its list of entries is not the one that was signed.")
        if number == self.checkpoint_number and seal.token != self._checkpoint:
            raise Tampered(f"Seal {number:,} is not the checkpoint's: the trail was rolled back and sealed again.")
        self._previous, self._unseen = seals.digest_of(seal.token), seal.fingerprints()
        self._stripped, self._lapsed, self._removals = [], set(), {}
        self.coverage.seals, self.coverage.last_sealed_at = number, claims["iat"]
        self.coverage.entries.update(place[3] for place in self._unseen)
        self.coverage.late += claims["late"]

    def take(self, item: Entry | Removal | Lapse) -> None:
        if isinstance(item, Removal):
            self._removals[item.run_id, item.cause] = item.token
        elif isinstance(item, Lapse):
            self._lapsed.discard(item.place)
        elif sealed := self._unseen.pop(item.place, None):
            self._compare(entries.fingerprint(item), sealed)
        else:
            self._note(item.place, "was added or moved: it is not in the seal that covers its place")

    def end_seal(self) -> None:
        for place, what in self._unexplained():
            self._note(place, what)
        if self._fault:
            place, what = self._fault
            raise Tampered(f"{entries.describe(place)} {what} (seal {self.coverage.seals:,}).")

    def _compare(self, found: Fingerprint, sealed: Fingerprint) -> None:
        is_erased = found.whole is None
        if found.kept != sealed.kept or sealed.lapsed > found.lapsed or not (is_erased or found.whole == sealed.whole):
            self._note(sealed.place, "was changed")
        elif is_erased:
            self._stripped.append(sealed)
        if found.lapsed > sealed.lapsed:
            self._lapsed.add(sealed.place)

    def _unexplained(self) -> Iterator[tuple[Position, str]]:
        yield from ((place, "was changed: the vote is marked as lapsed, with no cause") for place in self._lapsed)
        for sealed in self._stripped:
            if sealed.whole is None or self._removal(sealed, "erased"):
                self.coverage.erased += 1
            else:
                yield sealed.place, "was emptied, but not by erasing its run"
        for sealed in self._unseen.values():
            _, run_id, _, kind = sealed.place
            retention = {"event": "run_retention", "decision": "decision_retention"}.get(kind, "")
            if kind == "event" and self._removal(sealed, "erased"):
                self.coverage.erased += 1
            elif (removal := self._removal(sealed, retention)) and (
                sealed.of_step or sealed.at < removal["older_than"]
            ):
                self.coverage.removed += 1
            elif self._removals.get((run_id, retention), "") is None:
                hint = "a process without the key says by retention, which no process with the key is set to"
                yield sealed.place, f"was removed: {hint}"
            else:
                yield sealed.place, "was removed or moved, and not by erasing or retention"

    def _removal(self, sealed: Fingerprint, cause: str) -> JsonObject | None:
        run_id = sealed.place[1]
        if not (token := self._removals.get((run_id, cause))):
            return None
        try:
            claims = self._read_removal(token)
        except tokens.BadToken as fault:
            self._note(sealed.place, f"is gone, and the record of its removal is refused: {fault}")
            return None
        return claims if (claims["run_id"], claims["cause"]) == (run_id, cause) else None

    def _note(self, place: Position, what: str) -> None:
        if self._fault is None or place < self._fault[0]:
            self._fault = place, what

    def _read_seal(self, seal: Seal) -> JsonObject:
        try:
            return read_token(seal.token, self._keys, seals.SEAL)
        except tokens.BadToken as fault:
            hint = f" {_RETIRED_KEY_HINT}" if isinstance(fault, tokens.UnknownKey) else ""
            raise Tampered(f"Seal {seal.number:,} is refused: {fault}.{hint}") from None


def _read_checkpoint(line: str, keys: tokens.PublicKeys) -> int:
    try:
        return int(read_token(line, keys, seals.SEAL)["number"])
    except tokens.BadToken as fault:
        raise InvalidRequest(f"The checkpoint is refused: {fault}") from None
