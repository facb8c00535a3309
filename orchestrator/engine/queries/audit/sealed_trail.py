"""The stored trail as `proof.verification` reads it, and how far it is sealed."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.proof import entries, seals
from orchestrator.proof.entries import Entry
from orchestrator.proof.keyring import read_token
from orchestrator.proof.verification import Item, Lapse, Tampered
from orchestrator.store.audit import seals as stored_seals
from orchestrator.store.audit import trail_entries
from orchestrator_client.receipts import tokens

# Sealing takes under 10 seconds, so an entry that has waited this long shows a fault.
OVERDUE_SECONDS = 60


@dataclass(frozen=True)
class SealStatus:
    # None if nothing is sealed, or the last seal is refused.
    last_sealed_at: datetime | None
    # Why the last seal is refused, if it is.
    refusal: str | None
    # Set if entries have waited too long for a seal.
    overdue_since: datetime | None


def status(engine: Engine, caller: Caller) -> SealStatus:
    """It checks the last seal's signature, and nothing before it."""
    caller.require("audit")
    now, sealed_at, refusal = engine.now(), None, None
    with engine.database.snapshot() as connection:
        last, waiting_since = stored_seals.last(connection), stored_seals.waiting_since(connection)
    try:
        sealed_at = views.moment(read_token(last.token, engine.keyring.trusted, seals.SEAL)["iat"]) if last else None
    except tokens.BadToken as fault:
        refusal = str(fault)
    overdue = waiting_since is not None and now - waiting_since > OVERDUE_SECONDS
    return SealStatus(sealed_at, refusal, views.moment(waiting_since) if overdue and waiting_since else None)


def items(connection: Connection) -> Iterator[Item]:
    """Each seal, with the entries in its range and what explains any difference. Needs a snapshot."""
    stored = trail_entries.after(connection, seals.FIRST_PLACE, sys.float_info.max)
    entry = next(stored, None)
    for seal in stored_seals.in_order(connection):
        yield seal
        try:
            last_place, unseen = seal.last_place, seal.fingerprints()
        except (ValueError, TypeError):
            raise Tampered(f"Seal {seal.number} was changed, and cannot be read.") from None
        gone_from: set[str] = set()
        while entry and entry.place <= last_place:
            yield entry
            sealed = unseen.pop(entry.place, None)
            if sealed and sealed.kept and _may_have_changed(entry):
                now, (_, run_id, seq, _) = entries.fingerprint(entry), entry.place
                gone_from.update([] if now.whole else [run_id])
                if now.lapsed > sealed.lapsed and trail_entries.had_cause_to_lapse(connection, run_id, seq):
                    yield Lapse(entry.place)
            entry = next(stored, None)
        if gone_from := gone_from.union(place[1] for place in unseen):
            yield from stored_seals.removals_of(connection, gone_from)
    if changed := trail_entries.changed_request_definition(connection):
        raise Tampered(f"The stored policy of requests '{changed}' was changed.")


def _may_have_changed(decision: Entry) -> bool:
    """A cheap test, so that most decisions need not be hashed a second time."""
    body = str(decision.columns[-1])
    return '"erased":true' in body or '"lapsed":true' in body
