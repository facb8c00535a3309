"""A seal signs a batch of fingerprints and the seal before it. A removal signs why a run's sealed rows are gone."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from orchestrator.proof.entries import Fingerprint, Position
from orchestrator.proof.keyring import Keyring
from orchestrator_client import values
from orchestrator_client.receipts import tokens

# The `typ` of each token.
SEAL, REMOVAL = "seal", "removal"
# Erasing removes a run's events and strips its decisions. Retention removes the events, and later the decisions.
Cause = Literal["erased", "run_retention", "decision_retention"]
FIRST_PLACE: Position = (float("-inf"), "", 0, "")


@dataclass(frozen=True)
class Seal:
    number: int
    token: str
    # JSON, and signed as text: the last place that the seal covers, and the fingerprints of all entries up to there.
    until: str
    entries: str

    @property
    def last_place(self) -> Position:
        listed_at, owner, number, kind = values.loads(self.until)
        return float(listed_at), str(owner), int(number), str(kind)

    @property
    def digest(self) -> str:
        return digest_of(f"{self.until}\n{self.entries}")

    def fingerprints(self) -> dict[Position, Fingerprint]:
        found = (Fingerprint(tuple(place), *rest) for place, *rest in values.loads(self.entries))
        return {each.place: each for each in found}


class Removal(NamedTuple):
    run_id: str
    cause: str
    # None if a process without the key removed the rows, and none with it has confirmed that yet.
    token: str | None


def make(
    keyring: Keyring, previous: Seal | None, until: Position, fingerprints: Sequence[Fingerprint], late: int, now: float
) -> Seal:
    """`late` is how many of the entries were not sealed soon after they happened."""
    unsigned = Seal(previous.number + 1 if previous else 1, "", values.dumps(until), values.dumps(fingerprints))
    claims = {
        "number": unsigned.number,
        "iat": int(now),
        "previous": digest_of(previous.token) if previous else None,
        "sha256": unsigned.digest,
        "late": late,
    }
    return Seal(unsigned.number, keyring.sign(claims, SEAL), unsigned.until, unsigned.entries)


def sign_removal(keyring: Keyring, run_id: str, cause: str, older_than: float) -> str:
    """A record of retention excuses only entries from before `older_than`, and steps' events of any age."""
    return keyring.sign({"run_id": run_id, "cause": cause, "older_than": older_than}, REMOVAL)


def digest_of(text: str) -> str:
    return tokens.encode(hashlib.sha256(text.encode()).digest())
