"""The audit trail: runs' events, decisions' decision_log, and changes to workflows, users and keys."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, Table, select, tuple_

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Actor, Event
from orchestrator.store import rows
from orchestrator.store.tables import changes, decision_log, events, runs
from orchestrator_client import values
from orchestrator_client.values import JsonObject

# An entry's time, its run's or change's id, and its sequence number.
Place = tuple[float, str, int]


@dataclass(frozen=True)
class Entry:
    place: Place
    event: Event
    run_id: str | None = None
    workflow_id: str | None = None


def events_of(connection: Connection, run_id: str, after: int, limit: int) -> list[Event]:
    wanted = select(events.c.body).where(events.c.run_id == run_id, events.c.seq > after)
    return [rows.EVENT.load(body) for body in connection.scalars(wanted.order_by(events.c.seq).limit(limit))]


def decisions_of(connection: Connection, run_id: str) -> list[DecisionRecord]:
    wanted = select(decision_log.c.body).where(decision_log.c.run_id == run_id).order_by(decision_log.c.seq)
    return [rows.DECISION.load(body) for body in connection.scalars(wanted)]


def add_change(connection: Connection, change_id: str, at: float, kind: str, by: Actor, data: JsonObject) -> None:
    row = {"id": change_id, "at": at, "kind": kind, "actor": by.name, "credential": by.credential}
    connection.execute(changes.insert().values(**row, data=values.dumps(data)))


def audit(
    connection: Connection, since: float | None, until: float | None, after: Place | None, limit: int
) -> list[Entry]:
    """Oldest first. `since` is inclusive and `until` exclusive."""

    def in_span(statement: Select[Any], table: Table, *place: Any) -> Any:
        if since is not None:
            statement = statement.where(table.c.at >= since)
        if until is not None:
            statement = statement.where(table.c.at < until)
        if after is not None:
            statement = statement.where(tuple_(*place) > after[: len(place)])
        return connection.execute(statement.order_by(*place).limit(limit))

    workflow_id = select(runs.c.workflow_id).where(runs.c.id == events.c.run_id).scalar_subquery()
    of_runs = select(events, workflow_id.label("workflow_id"))
    entries = [
        Entry((row.at, row.run_id, row.seq), rows.EVENT.load(row.body), row.run_id, row.workflow_id)
        for row in in_span(of_runs, events, events.c.at, events.c.run_id, events.c.seq)
    ]
    for row in in_span(select(changes), changes, changes.c.at, changes.c.id):
        event = Event(0, row.kind, row.at, row.actor, row.credential, None, None, values.loads(row.data))
        entries.append(Entry((row.at, row.id, 0), event, None, event.data.get("workflow_id")))
    return sorted(entries, key=lambda entry: entry.place)[:limit]
