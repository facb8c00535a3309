"""The audit trail: runs' events, their decisions, and changes to workflows, users and keys."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, func, select

from orchestrator.core import long_texts
from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Actor, Event
from orchestrator.store import large_rows, rows
from orchestrator.store.audit import audit_order
from orchestrator.store.audit.audit_order import Position, Span
from orchestrator.store.tables import changes, decision_log, events, runs
from orchestrator_client import limits, values
from orchestrator_client.values import JsonObject

# An event as lists and pages give it.
LISTED_EVENT = func.coalesce(events.c.brief, events.c.body)


@dataclass(frozen=True)
class Entry:
    place: Position
    event: Event
    run_id: str | None = None
    workflow_id: str | None = None


def events_of(
    connection: Connection, run_id: str, past: int, limit: int, *, newest_first: bool = False
) -> tuple[list[Event], bool]:
    """A page of those beyond the `seq` given as `past`, and whether there are more. Needs a snapshot."""
    seq = events.c.seq
    wanted = select(*events.primary_key).where(events.c.run_id == run_id).limit(limit + 1)
    wanted = wanted.where(seq < past).order_by(seq.desc()) if newest_first else wanted.where(seq > past).order_by(seq)
    found, more = large_rows.page(
        large_rows.measured(connection, wanted, events, LISTED_EVENT), limit, limits.PAGE_BYTES
    )
    return [rows.EVENT.load(row.text()) for row in found], more


def whole_event(connection: Connection, run_id: str, seq: int) -> Event | None:
    body = connection.scalar(select(events.c.body).where(events.c.run_id == run_id, events.c.seq == seq))
    return rows.EVENT.load(body) if body else None


def decisions_of(connection: Connection, run_id: str, number: int | None = None) -> Iterator[DecisionRecord]:
    """One at a time, oldest first: the run's, or those on the gate with that number. Needs a snapshot."""
    only = [] if number is None else [decision_log.c.number == number]
    return map(rows.DECISION.load, large_rows.of_run(connection, decision_log, run_id, *only))


def bare_decisions_of(connection: Connection, run_id: str, number: int | None = None) -> list[DecisionRecord]:
    """Who decided and how, with the beginning of the reason and none of the values."""
    bare: dict[str, Any] = {"subject": None, "source": None, "response_hash": None, "poll_id": None}
    return [
        replace(
            each, input={}, signed={}, evidence_ids=[], reason=long_texts.beginning(each.reason or "") or None, **bare
        )
        for each in decisions_of(connection, run_id, number)
    ]


def add_change(connection: Connection, change_id: str, at: float, kind: str, by: Actor, data: JsonObject) -> None:
    row = {"id": change_id, "at": at, "kind": kind, "actor": by.name, "credential": by.credential}
    disabled_user = data["user"] if kind == "user_changed" and data.get("disabled") else None
    connection.execute(changes.insert().values(**row, data=values.dumps(data), disabled_user=disabled_user))


def audit(
    connection: Connection, span: Span, past: Position | None, limit: int, *, newest_first: bool, steps: bool
) -> tuple[list[Entry], bool]:
    """A page of the entries that `audit_order` has listed, and whether there are more. Needs a snapshot."""
    workflow_id = select(runs.c.workflow_id).where(runs.c.id == events.c.run_id).scalar_subquery()
    of_runs = audit_order.in_order(connection, events, span, past, newest_first=newest_first)
    of_runs = of_runs.add_columns(workflow_id.label("workflow_id"))
    if not steps:
        of_runs = of_runs.where(~events.c.kind.startswith("step"))
    others = audit_order.in_order(connection, changes, span, past, newest_first=newest_first)
    others = others.add_columns(changes.c.at, changes.c.kind, changes.c.actor, changes.c.credential)
    both = [
        *large_rows.measured(connection, of_runs.limit(limit + 1), events, LISTED_EVENT),
        *large_rows.measured(connection, others.limit(limit + 1), changes, changes.c.data),
    ]
    found, more = large_rows.page(sorted(both, key=_place, reverse=newest_first), limit, limits.PAGE_BYTES)
    return list(map(_entry, found)), more


def _place(row: large_rows.Row) -> Position:
    at = row.columns
    return (at.listed_at, at.run_id, at.seq) if row.table is events else (at.listed_at, at.id, 0)


def _entry(row: large_rows.Row) -> Entry:
    columns = row.columns
    if row.table is events:
        return Entry(_place(row), rows.EVENT.load(row.text()), columns.run_id, columns.workflow_id)
    data = values.loads(row.text())
    shown = long_texts.shortened(data) or data
    event = Event(0, columns.kind, columns.at, columns.actor, columns.credential, None, None, shown)
    return Entry(_place(row), event, None, data.get("workflow_id"))
