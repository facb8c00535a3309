"""The record of decisions, and erasing a run."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain

from sqlalchemy import Connection

from orchestrator.core.run import Run, activation_id
from orchestrator.engine import views
from orchestrator.engine.commands import sealing
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.engine.queries.audit import csv_export
from orchestrator.store.audit import audit_order, decision_log
from orchestrator.store.audit.audit_order import Position
from orchestrator.store.audit.decision_log import Entry, Filter
from orchestrator.store.composition import families
from orchestrator.store.identity import held_changes
from orchestrator.store.identity.users import find_user
from orchestrator.store.runs import removal
from orchestrator_client import limits
from orchestrator_client.errors import Conflict, Unavailable
from orchestrator_client.models import DecisionRecord, Erased, Page
from orchestrator_client.values import JsonObject

__all__ = ["DecisionRecord", "Erased", "Filter", "decisions", "decisions_csv", "erase"]


def decisions(
    engine: Engine, caller: Caller, wanted: Filter, *, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> Page[DecisionRecord]:
    """Oldest first."""
    _check_reader(caller, wanted)
    entries, more = _read(engine, wanted, paging.start(limit, cursor, paging.Position), limit)
    return Page(items=list(map(_show, entries)), next_cursor=paging.cursor_at(entries[-1].place) if more else None)


def decisions_csv(engine: Engine, caller: Caller, wanted: Filter) -> Iterator[str]:
    """The file, some whole lines at a time. It refuses before it returns, and holds no connection between pieces."""
    _check_reader(caller, wanted)
    now = engine.now()
    with engine.database.transaction() as connection:
        filters = {name: value for name, value in asdict(wanted).items() if value is not None}
        engine.audit(connection, now, "decisions_exported", caller.actor, **filters)
    return _csv(engine, wanted)


def erase(engine: Engine, caller: Caller, run_id: str, reason: str | None = None) -> Erased:
    """Removes an ended run with its family, and strips their decisions, which may be all that retention has left."""
    access.check_storable(run_id, reason)
    if not caller.has("manage"):
        access.require_on_run(engine, caller, run_id, "manage")  # Raises Forbidden or NotFound, as fits.
    now = engine.now()
    with engine.database.transaction() as connection:
        root_id = families.root_of(connection, run_id)
        family = {run.id: run for run in removal.lock_family(connection, root_id)}
        _check_at_rest(run_id, list(family.values()))
        members = [root_id, *families.descendants(connection, root_id)]
        requests = _requests_about(connection, set(members))
        removed = [*family.values(), *(run for each in requests for run in removal.lock_family(connection, each))]
        removal.remove(connection, removed)
        kept = {member: decision_log.strip(connection, member) for member in [*members, *requests]}
        workflow_id = (
            family[run_id].workflow_id if run_id in family else next(chain(kept[run_id], *kept.values()), None)
        )
        if erased := bool(workflow_id or requests):
            said: JsonObject = {"reason": reason} if reason else {}
            said |= {"root_id": root_id, "runs": len(members)} if len(members) > 1 else {}
            said |= {"changes": requests} if requests else {}
            engine.audit(connection, now, "run_erased", caller.actor, run_id=run_id, workflow_id=workflow_id, **said)
            sealing.record_removal(engine, connection, "erased", kept, now)
    if not removal.scrub_files(engine.database):
        raise Unavailable("The run is gone, but another reader keeps its text in SQLite's log. Erase it again shortly.")
    if not erased:
        raise no_such_run(run_id)
    return Erased(run_id=run_id, decisions_kept=sum(map(len, kept.values())))


def _requests_about(connection: Connection, run_ids: set[str]) -> list[str]:
    """The request to waive, reassign or repair quotes its run, so it goes too. One that still waits is moot."""
    return sorted(held_changes.about(connection, run_ids) | decision_log.of_changes_about(connection, run_ids))


def _check_at_rest(run_id: str, family: list[Run]) -> None:
    if live := next((run for run in family if not run.ended), None):
        which = "this one" if live.id == run_id else f"run {live.id} of this one's family"
        raise Conflict(f"Only an ended run can be erased, and {which} is {live.status}; cancel it first")
    if busy := next((run for run in family if not run.at_rest), None):
        raise Conflict(f"Run {busy.id} still waits for a step, a child or its clean-up to end; erase it after that")


def _check_reader(caller: Caller, wanted: Filter) -> None:
    caller.require("audit")
    access.check_storable(wanted.workflow_id, wanted.actor)


def _read(engine: Engine, wanted: Filter, after: Position | None, limit: int) -> tuple[list[Entry], bool]:
    audit_order.catch_up(engine.database)
    with engine.database.snapshot() as connection:
        user = find_user(connection, wanted.actor) if wanted.actor else None
        return decision_log.page(connection, wanted, user.name if user else None, after, limit)


def _csv(engine: Engine, wanted: Filter) -> Iterator[str]:
    yield csv_export.BYTE_ORDER_MARK + csv_export.lines([DecisionRecord.model_fields])
    after, limit, more = None, limits.PAGE_SIZE, True
    while more:
        entries, more = _read(engine, wanted, after, limit)
        if entries:
            yield csv_export.lines(_show(entry).model_dump(mode="json").values() for entry in entries)
            # Few large decisions fit on a page, so fewer are measured for the next one.
            after, limit = entries[-1].place, min(2 * len(entries), limits.PAGE_SIZE)


def _show(entry: Entry) -> DecisionRecord:
    record = entry.record
    return DecisionRecord(
        **vars(record) | {"at": views.moment(record.at)},
        run_id=entry.run_id,
        workflow_id=entry.workflow_id,
        activation_id=activation_id(entry.run_id, record.number),
    )
