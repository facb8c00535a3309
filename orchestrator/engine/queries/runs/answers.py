"""A run's answer: whether it was approved, with which values and by whom."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

from sqlalchemy import Connection

from orchestrator.core.run import Run
from orchestrator.engine import views
from orchestrator.engine.commands.runs import is_own_request
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access, email_links
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.audit.receipts import last_token
from orchestrator.engine.queries.runs import deciding_votes
from orchestrator.store.audit import receipts
from orchestrator.store.lists import listings
from orchestrator_client import limits
from orchestrator_client.answers import Answer


@dataclass
class Progress:
    """Runs that are unknown, or hidden from the caller, are in neither field."""

    answers: dict[str, Answer] = field(default_factory=dict)
    # The revision of each run that has not ended.
    waiting: dict[str, int] = field(default_factory=dict)


def answer(engine: Engine, caller: Caller, run_id: str) -> Answer:
    return one(engine, caller, run_id, progress(engine, caller, [run_id]))


def one(engine: Engine, caller: Caller, run_id: str, found: Progress) -> Answer:
    if run_id in found.waiting:
        return _pending(engine, run_id)
    if run_id not in found.answers:
        access.require_on_run(engine, caller, run_id, "view")  # Raises Forbidden if the caller may know of the run.
        raise no_such_run(run_id)
    return found.answers[run_id]


def progress(engine: Engine, caller: Caller, run_ids: Collection[str]) -> Progress:
    """Answers that do not fit in one response are listed as waiting at revision 0, so the next poll gets them."""
    access.check_storable(list(run_ids))
    found, room, now = Progress(), limits.BODY_BYTES, engine.now()
    with engine.database.snapshot() as connection:
        for run in _readable(connection, now, caller, run_ids):
            if not run.ended:
                found.waiting[run.id] = run.revision
            elif room > 0:
                found.answers[run.id] = of_ended(engine, connection, now, caller, run)
                room -= run.state_bytes
            else:
                found.waiting[run.id] = 0
    for run_id, answered in found.answers.items():
        answered.receipt = answered.receipt or last_token(engine, run_id)  # It may not have been signed yet.
    return found


def of_ended(engine: Engine, connection: Connection, now: float, caller: Caller, run: Run) -> Answer:
    """Does not check access to the run itself. It leaves out the votes in children that are hidden from the caller."""
    scope = cache(lambda: access.scope(connection, now, caller))

    def may_see(child_id: str) -> bool:
        return caller.trusted or (
            caller.key_allows("view") and bool(listings.admitted(connection, scope(), [child_id]))
        )

    (contents,) = listings.contents(connection, [run], with_live=False)
    outcome = views.outcome(engine.graph(connection, run.workflow_id, run.version), contents)
    decided = deciding_votes.Reader(engine, connection, may_see).read(contents, outcome)
    answer, votes = _pending(engine, run.id), decided.records
    answer.outcome, answer.reason = outcome, votes[-1].reason if votes else None
    answer.decided_by = list(dict.fromkeys(vote.person or vote.actor for vote in votes))
    answer.receipt = receipt.token if (receipt := receipts.last(connection, run.id)) else None
    if outcome == "success":
        answer.approved, answer.values = True, decided.values
    return answer


def _pending(engine: Engine, run_id: str) -> Answer:
    return Answer.pending(run_id, email_links.to_run(engine, run_id))


def _readable(connection: Connection, now: float, caller: Caller, run_ids: Collection[str]) -> list[Run]:
    """Whoever made a request may learn its answer, even with a key that has no `view`."""
    runs = listings.runs_by_id(connection, run_ids)
    own = {run.id for run in runs.values() if is_own_request(caller, run)}
    others = runs.keys() - own
    if others and not caller.trusted:
        may_view = caller.key_allows("view")
        others = listings.admitted(connection, access.scope(connection, now, caller), others) if may_view else set()
    return [runs[run_id] for run_id in sorted(own | others)]
