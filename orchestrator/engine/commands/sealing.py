"""Seals new entries of the audit trail, and signs a record of the sealed ones that erasing and retention remove."""

import math
from collections.abc import Callable, Iterable

from sqlalchemy import Connection

from orchestrator.engine.engine import Engine
from orchestrator.proof import entries, seals
from orchestrator.proof.entries import Fingerprint, Position
from orchestrator.store.audit import audit_order, trail_entries
from orchestrator.store.audit import seals as stored_seals
from orchestrator.store.monitoring import gauges

ENTRIES_PER_SEAL = 1_000
# An entry that waited longer than this for its seal is counted as sealed late.
LATE_SECONDS = 60
_CHARACTERS_PER_SEAL = 32 * 1024 * 1024
_REMOVALS_AT_ONCE = 1_000


def seal_next(engine: Engine) -> int:
    """Makes one seal, of entries that `audit_order` has listed. Returns how many it covers.

    Any number of processes may do this. Only one can store the seal with the next number, and the others get 0.
    """
    now = engine.now()
    with engine.database.snapshot() as connection:
        previous = stored_seals.last(connection)
        past = previous.last_place if previous else seals.FIRST_PLACE
        listed_until = audit_order.listed_until(connection)
        if listed_until is None or past[0] > listed_until:
            return 0
        fingerprints, until = _next_batch(connection, past, listed_until)
        if not fingerprints:
            return 0
        upgraded_at = gauges.read(connection, gauges.UNSEALED_UNTIL) or -math.inf
    late = sum(each.at <= max(upgraded_at, now - LATE_SECONDS) for each in fingerprints)
    seal = seals.make(engine.keyring, previous, until, fingerprints, late, now)
    with engine.database.transaction() as connection:
        return len(fingerprints) if stored_seals.add(connection, seal) else 0


def seal_all(engine: Engine, on_progress: Callable[[int], None] = lambda _: None) -> int:
    """Returns how many entries it sealed. `on_progress` hears the count so far after each seal."""
    audit_order.catch_up(engine.database)
    sealed = 0
    while count := seal_next(engine):
        sealed += count
        on_progress(sealed)
    return sealed


def record_removal(
    engine: Engine, connection: Connection, cause: seals.Cause, run_ids: Iterable[str], older_than: float
) -> None:
    """Call it in the transaction that removes the runs. Without the key, the record waits for `confirm_removals`."""
    keyring = engine.keyring
    tokens = {run: seals.sign_removal(keyring, run, cause, older_than) if keyring.can_sign else None for run in run_ids}
    stored_seals.add_removals(connection, cause, older_than, tokens)


def confirm_removals(engine: Engine, cause: seals.Cause, kept_seconds: float) -> int:
    """Signs unsigned records of retention, but only for entries that this process would have removed too."""
    at_latest = engine.now() - kept_seconds
    with engine.database.connect() as connection:
        if waiting := stored_seals.unsigned_removals(connection, cause, at_latest, _REMOVALS_AT_ONCE):
            with engine.database.writing(connection):
                for run_id, older_than in sorted(waiting):
                    token = seals.sign_removal(engine.keyring, run_id, cause, older_than)
                    stored_seals.sign_removal(connection, run_id, cause, older_than, token)
    return len(waiting)


def _next_batch(connection: Connection, past: Position, listed_until: float) -> tuple[list[Fingerprint], Position]:
    """The fingerprints, and the last place that their seal covers."""
    found: list[Fingerprint] = []
    room = _CHARACTERS_PER_SEAL
    for entry in trail_entries.after(connection, past, listed_until):
        found.append(entries.fingerprint(entry))
        room -= sum(len(column) for column in entry.columns if isinstance(column, str))
        if len(found) == ENTRIES_PER_SEAL or room < 0:
            return found, entry.place
    # Nothing more will be listed up to that time, so the seal also says that nothing else was there.
    return found, (math.nextafter(listed_until, math.inf), "", 0, "")
