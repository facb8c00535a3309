"""The record of decisions across runs. It outlives the runs, so nothing here needs their other rows."""

from collections.abc import Container
from dataclasses import dataclass

from sqlalchemy import Connection, delete, exists, select, tuple_, update

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.definition import change_requests
from orchestrator.proof.entries import OUTLASTS_ERASING, salt_after_erasing
from orchestrator.store import large_rows
from orchestrator.store.audit import audit_order
from orchestrator.store.audit.audit_order import Position, Span
from orchestrator.store.composition import families
from orchestrator.store.rows import Body
from orchestrator.store.tables import decision_log, runs
from orchestrator_client import limits

_ROWS_AT_ONCE = 20


@dataclass
class Kept(DecisionRecord):
    erased: bool = False


_KEPT = Body(Kept)


@dataclass(frozen=True)
class Entry:
    place: Position
    run_id: str
    workflow_id: str
    record: Kept


@dataclass(frozen=True)
class Filter:
    """`since` is inclusive and `until` exclusive."""

    workflow_id: str | None = None
    actor: str | None = None
    since: float | None = None
    until: float | None = None


def page(
    connection: Connection, wanted: Filter, user: str | None, after: Position | None, limit: int
) -> tuple[list[Entry], bool]:
    """Oldest first, and whether there are more. `user` is the one whom `wanted.actor` names. Needs a snapshot."""
    found = audit_order.in_order(connection, decision_log, Span(wanted.since, wanted.until), after)
    if wanted.workflow_id is not None:
        found = found.where(families.of_workflow(decision_log.c.workflow_id, wanted.workflow_id))
    if wanted.actor is not None:
        found = found.where((decision_log.c.actor == wanted.actor) | (decision_log.c.person == (user or wanted.actor)))
    found = found.add_columns(decision_log.c.workflow_id).limit(limit + 1)
    measured = large_rows.measured(connection, found, decision_log, decision_log.c.body)
    fitting, more = large_rows.page(measured, limit, limits.PAGE_BYTES)
    return [
        Entry(tuple(row.columns[:3]), row.columns.run_id, row.columns.workflow_id, _KEPT.load(row.text()))
        for row in fitting
    ], more


def of_changes_about(connection: Connection, run_ids: Container[str]) -> set[str]:
    """The requests for administrative changes whose decisions signed values of these runs. They outlast retention."""
    wanted = select(decision_log.c.run_id, decision_log.c.body).execution_options(yield_per=_ROWS_AT_ONCE)
    found = connection.execute(wanted.where(decision_log.c.workflow_id.startswith(change_requests.PREFIX)))
    return {row.run_id for row in found if _KEPT.load(row.body).signed.get("run_id") in run_ids}


def strip(connection: Connection, run_id: str) -> list[str]:
    """Reduces a run's decisions to the fields that erasing keeps. Returns the workflow's id for each decision."""
    of_run = decision_log.c.run_id == run_id
    found = connection.execute(
        select(*decision_log.c["seq", "workflow_id", "salt"]).where(of_run).with_for_update()
    ).all()
    for row in found:  # One at a time, since each may be large.
        this = of_run & (decision_log.c.seq == row.seq)
        whole = _KEPT.load(connection.execute(select(decision_log.c.body).where(this)).scalar_one())
        kept = Kept(**{name: getattr(whole, name) for name in OUTLASTS_ERASING}, erased=True)
        salt = row.salt if whole.erased else salt_after_erasing(row.salt)
        connection.execute(update(decision_log).where(this).values(body=_KEPT.dump(kept), retry_key=None, salt=salt))
    return [row.workflow_id for row in found]


def remove_older(connection: Connection, before: float, limit: int) -> list[str]:
    """Returns each removed decision's run id. Decisions of a stored run stay, because the rules may read them."""
    key = (decision_log.c.run_id, decision_log.c.seq)
    old = select(*key).where(decision_log.c.at < before, ~exists().where(runs.c.id == decision_log.c.run_id))
    old = old.order_by(decision_log.c.at, *key).limit(limit).with_for_update(skip_locked=True, of=decision_log)
    removed = connection.scalars(delete(decision_log).where(tuple_(*key).in_(old)).returning(key[0])).all()
    if removed:
        families.forget(connection, set(removed))
    return list(removed)
