"""The record of decisions, as pages and as CSV."""

from collections.abc import Iterator
from dataclasses import asdict

from orchestrator.core.run import activation_id
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.engine.queries.audit import csv_export
from orchestrator.store.audit import audit_order, decision_log
from orchestrator.store.audit.audit_order import Position
from orchestrator.store.audit.decision_log import Entry, Filter
from orchestrator.store.identity.users import find_user
from orchestrator_client import limits
from orchestrator_client.models import DecisionRecord, Page

__all__ = ["DecisionRecord", "Filter", "decisions", "decisions_csv"]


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
