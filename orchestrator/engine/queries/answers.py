"""A run's answer: whether it was approved, with which values and by whom."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import Connection

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Run
from orchestrator.engine import views
from orchestrator.engine.commands.runs import is_own_request
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access, email_links
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.receipts import last_token
from orchestrator.store import audit_trail, listings, receipts
from orchestrator.store.listings import Contents
from orchestrator_client import limits
from orchestrator_client.answers import Answer


@dataclass
class Progress:
    """Where some runs stand. One that is in neither place does not exist for the caller."""

    answers: dict[str, Answer] = field(default_factory=dict)
    # The revision of each run that has not ended.
    waiting: dict[str, int] = field(default_factory=dict)


def answer(engine: Engine, caller: Caller, run_id: str) -> Answer:
    return one(engine, caller, run_id, progress(engine, caller, [run_id]))


def one(engine: Engine, caller: Caller, run_id: str, found: Progress) -> Answer:
    if run_id in found.waiting:
        return _no_approval(engine, run_id)
    if run_id not in found.answers:
        access.require_on_run(engine, caller, run_id, "view")  # For the refusal that this caller may be given.
        raise no_such_run(run_id)
    return found.answers[run_id]


def progress(engine: Engine, caller: Caller, run_ids: Collection[str]) -> Progress:
    """Answers stop once they come to a request body's size. The rest count as waiting, at a revision that is over."""
    access.check_storable(list(run_ids))
    found, room, now = Progress(), limits.BODY_BYTES, engine.now()
    with engine.database.snapshot() as connection:
        for run in _readable(connection, now, caller, run_ids):
            if not run.ended:
                found.waiting[run.id] = run.revision
            elif room > 0:
                found.answers[run.id] = of_ended(engine, connection, run)
                room -= run.state_bytes
            else:
                found.waiting[run.id] = 0
    for run_id, answered in found.answers.items():
        answered.receipt = answered.receipt or last_token(engine, run_id)  # It may not have been signed yet.
    return found


def of_ended(engine: Engine, connection: Connection, run: Run) -> Answer:
    """Checks nobody's access."""
    (contents,) = listings.contents(connection, [run], with_live=False)
    outcome = views.outcome(engine.graph(connection, run.workflow_id, run.version), contents)
    votes = _deciding_votes(contents, audit_trail.bare_decisions_of(connection, run.id), outcome)
    answer = _no_approval(engine, run.id)
    answer.outcome, answer.reason = outcome, votes[-1].reason if votes else None
    answer.decided_by = list(dict.fromkeys(vote.person or vote.actor for vote in votes))
    answer.receipt = receipt.token if (receipt := receipts.last(connection, run.id)) else None
    if outcome == "success":
        answer.approved = True
        answer.values = {key: contents.state.get(key, given) for key, given in contents.input.items()}
    return answer


def _no_approval(engine: Engine, run_id: str) -> Answer:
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


def _deciding_votes(contents: Contents, records: list[DecisionRecord], outcome: str | None) -> list[DecisionRecord]:
    """The approvals that stand, or the rejection that does. Nobody's vote decides any other outcome."""
    # By node and not by activation, because an editor's vote is recorded on the activation that it superseded.
    under_way: dict[str, list[DecisionRecord]] = defaultdict(list)
    latest: dict[str, list[DecisionRecord]] = {}
    for record in records:
        if record.closed_gate:
            latest[record.node_id] = [*under_way.pop(record.node_id, ()), record]
        elif record.operation == "approve" and not record.lapsed:
            under_way[record.node_id].append(record)
    left = {node_id for node_id, exit in contents.exits.items() if exit.took is not None} | contents.run.failed_nodes
    standing = [each for node_id in left & latest.keys() for each in latest[node_id]]
    votes = sorted((each for each in standing if each.operation not in ("timeout", "policy")), key=lambda v: v.seq)
    if outcome == "rejected":
        return [each for each in votes if each.closed_gate and each.status not in ("passed", "waived")][-1:]
    return votes if outcome == "success" else []
