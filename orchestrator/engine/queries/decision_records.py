"""The record of decisions, and erasing a run."""

from collections.abc import Iterator
from dataclasses import asdict

from orchestrator.core.run import activation_id
from orchestrator.core.users import find
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import csv_export, paging
from orchestrator.store import audit_order, decision_log, removal
from orchestrator.store.audit_order import Place
from orchestrator.store.decision_log import Entry, Filter
from orchestrator.store.users import StoredDirectory
from orchestrator_client import limits
from orchestrator_client.errors import Conflict, Unavailable
from orchestrator_client.models import DecisionRecord, Erased, Page

__all__ = ["DecisionRecord", "Erased", "Filter", "decisions", "decisions_csv", "erase"]


def decisions(
    engine: Engine, caller: Caller, wanted: Filter, *, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> Page[DecisionRecord]:
    """Oldest first."""
    _check_reader(caller, wanted)
    entries, more = _read(engine, wanted, paging.start(limit, cursor, paging.Place), limit)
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
    """Removes an ended run, and strips its decisions, which may be all that retention has left of it."""
    access.check_storable(run_id, reason)
    if not caller.has("manage"):
        access.require_on_run(engine, caller, run_id, "manage")  # For the refusal that this caller may be given.
    now = engine.now()
    with engine.database.transaction() as connection:
        run = removal.lock(connection, run_id)
        if run and not run.ended:
            raise Conflict(f"Only an ended run can be erased, and this one is {run.status}; cancel it first")
        removal.remove(connection, [run_id] if run else [])
        kept = decision_log.strip(connection, run_id)
        workflow_id = run.workflow_id if run else next(iter(kept), None)
        if workflow_id:
            said = {"reason": reason} if reason else {}
            engine.audit(connection, now, "run_erased", caller.actor, run_id=run_id, workflow_id=workflow_id, **said)
    if not removal.scrub_files(engine.database):
        raise Unavailable("The run is gone, but another reader keeps its text in SQLite's log. Erase it again shortly.")
    if not workflow_id:
        raise no_such_run(run_id)
    return Erased(run_id=run_id, decisions_kept=len(kept))


def _check_reader(caller: Caller, wanted: Filter) -> None:
    caller.require("audit")
    access.check_storable(wanted.workflow_id, wanted.actor)


def _read(engine: Engine, wanted: Filter, after: Place | None, limit: int) -> tuple[list[Entry], bool]:
    audit_order.catch_up(engine.database)
    with engine.database.snapshot() as connection:
        user = find(StoredDirectory(connection, 0), wanted.actor) if wanted.actor else None
        return decision_log.page(connection, wanted, user.name if user else None, after, limit)


def _csv(engine: Engine, wanted: Filter) -> Iterator[str]:
    yield csv_export.BYTE_ORDER_MARK + csv_export.lines([DecisionRecord.model_fields])
    after, limit, more = None, limits.PAGE_SIZE, True
    while more:
        entries, more = _read(engine, wanted, after, limit)
        if entries:
            yield csv_export.lines(_show(entry).model_dump(mode="json").values() for entry in entries)
            # Where decisions are large few fit a page, and measuring a thousand each time would be wasted.
            after, limit = entries[-1].place, min(2 * len(entries), limits.PAGE_SIZE)


def _show(entry: Entry) -> DecisionRecord:
    record = entry.record
    return DecisionRecord(
        **vars(record) | {"at": views.moment(record.at)},
        run_id=entry.run_id,
        workflow_id=entry.workflow_id,
        activation_id=activation_id(entry.run_id, record.number),
    )
