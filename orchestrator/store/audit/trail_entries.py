"""Reads the rows that seals cover, from all of their tables, in the order in which they are sealed."""

import heapq
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    bindparam,
    case,
    func,
    literal_column,
    null,
    or_,
    select,
    tuple_,
)

from orchestrator.proof.entries import COLUMNS, Entry, Kind, Position
from orchestrator.store import large_rows
from orchestrator.store.definitions import workflows
from orchestrator.store.tables import changes, decision_log, events, workflow_versions
from orchestrator_client import values

_TABLES: dict[Kind, Table] = {
    "change": changes,
    "decision": decision_log,
    "event": events,
    "version": workflow_versions,
}
# A row with more text than this is fetched by itself, so that a page stays small.
_INLINE_BYTES = 16 * 1024
_LONG_TEXTS = ("data", "body", "brief", "document", "definition")
_ROWS_PER_QUERY = 500
_BOUNDS = ("past_time", "past_id", "past_number")
# A request's definition comes and goes with its runs. It is stored under its own hash, and is checked by that.
_OF_A_REQUEST = workflow_versions.c.workflow_id.startswith(workflows.REQUEST_PREFIX)


def after(connection: Connection, past: Position, listed_until: float) -> Iterator[Entry]:
    """The entries beyond `past` that were listed by then. Needs a snapshot."""
    each = (_of_kind(connection, kind, past, listed_until) for kind in _TABLES)
    return heapq.merge(*each, key=lambda entry: entry.place)


def oldest_after(connection: Connection, past: Position) -> float | None:
    """When the entry that has waited longest for a seal was listed, or happened if it is not yet listed."""
    times = connection.execute(_first_times(past[3]), _bound(past)).one()
    return min((at for at in times if at is not None), default=None)


def count_after(connection: Connection, past: Position) -> int:
    """How many entries no seal covers yet."""
    total = 0
    for kind, table in _TABLES.items():
        counted = select(func.count()).select_from(table).where(*([~_OF_A_REQUEST] if kind == "version" else []))
        for waiting in (table.c.listed_at.is_(None), _is_beyond(kind, kind > past[3])):
            total += connection.execute(counted.where(waiting), _bound(past)).scalar_one()
    return total


def had_cause_to_lapse(connection: Connection, run_id: str, seq: int) -> bool:
    """Whether a gate was withdrawn or edited after this vote. Also true if the run's events are gone."""
    of_run = select(events.c.seq).where(events.c.run_id == run_id)
    withdrawn = of_run.where(events.c.seq > seq, events.c.kind == "gate_withdrawn")
    edits = select(decision_log.c.seq).where(decision_log.c.run_id == run_id, decision_log.c.seq > seq)
    edits = edits.where(decision_log.c.body.contains('"edited_keys":["', autoescape=True))
    return bool(connection.scalar(select(or_(withdrawn.exists(), edits.exists(), ~of_run.exists()))))


def changed_request_definition(connection: Connection) -> str | None:
    """The id of the first request's definition that no longer has the hash it is stored under. Needs a snapshot."""
    columns, last = workflow_versions.c, ""
    wanted = select(columns.workflow_id, columns.definition).where(_OF_A_REQUEST).order_by(columns.workflow_id)
    while found := connection.execute(wanted.where(columns.workflow_id > last).limit(20)).all():
        for last, definition in found:
            try:
                digest = values.digest(values.loads(definition))
            except (ValueError, TypeError):
                digest = None
            if last.rpartition(":")[2] != digest:
                return str(last)
    return None


def _of_kind(connection: Connection, kind: Kind, past: Position, listed_until: float) -> Iterator[Entry]:
    table = _TABLES[kind]
    while True:
        wanted = _page(kind, kind > past[3], connection.dialect.name == "sqlite")
        found: Sequence[Any] = connection.execute(wanted, _bound(past) | {"listed_until": listed_until}).all()
        for listed_at, owner, number, salt, is_large, *columns in found:
            past = (listed_at, owner, number, kind)
            if is_large:
                this = (column == value for column, value in zip(table.primary_key, (owner, number), strict=False))
                columns = list(connection.execute(select(*table.c[COLUMNS[kind]]).where(*this)).one())
            # SQLite lets an intruder store any type in any column, and places must still compare.
            yield Entry((listed_at, str(owner), number if isinstance(number, int) else -1, kind), salt, tuple(columns))
        if len(found) < _ROWS_PER_QUERY:
            return


@cache
def _first_times(past_kind: str) -> Select[Any]:
    """A workflow version is left out, since the change that saved it is listed with it."""
    firsts = []
    for kind, table in _TABLES.items():
        if kind != "version":
            listed = select(table.c.listed_at).where(_is_beyond(kind, kind > past_kind))
            firsts.append(listed.order_by(table.c.listed_at, *table.primary_key))
            firsts.append(select(table.c.at).where(table.c.listed_at.is_(None)).order_by(table.c.at))
    return select(*(first.limit(1).scalar_subquery() for first in firsts))


@cache
def _page(kind: Kind, or_equal: bool, on_sqlite: bool) -> Select[Any]:
    table = _TABLES[kind]
    sizes = (large_rows.size_in(table.c[name], on_sqlite) for name in COLUMNS[kind] if name in _LONG_TEXTS)
    is_large = func.coalesce(or_(*(size > _INLINE_BYTES for size in sizes)), False)
    columns = [case((~is_large, table.c[name])) if name in _LONG_TEXTS else table.c[name] for name in COLUMNS[kind]]
    place = [table.c.listed_at, *table.primary_key]
    number: list[ColumnElement[int]] = [literal_column("0")] if kind == "change" else []
    wanted = select(*place, *number, table.c.get("salt", null()), is_large, *columns)
    wanted = wanted.where(_is_beyond(kind, or_equal), table.c.listed_at <= bindparam("listed_until"))
    return wanted.where(*([~_OF_A_REQUEST] if kind == "version" else [])).order_by(*place).limit(_ROWS_PER_QUERY)


def _is_beyond(kind: Kind, or_equal: bool) -> ColumnElement[bool]:
    """A decision and its event differ only in kind, so `or_equal` is set for kinds that sort after the last one."""
    table = _TABLES[kind]
    place = [table.c.listed_at, *table.primary_key]
    past = tuple_(*(bindparam(name, type_=column.type) for name, column in zip(_BOUNDS, place, strict=False)))
    return table.c.listed_at.is_not(None) & (tuple_(*place) >= past if or_equal else tuple_(*place) > past)


def _bound(past: Position) -> dict[str, Any]:
    return dict(zip(_BOUNDS, past, strict=False))
