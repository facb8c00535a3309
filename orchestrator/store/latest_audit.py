"""The audit trail from its end, as people read it."""

from typing import Any

from sqlalchemy import Connection, Select, Text, cast, select, tuple_

from orchestrator.core.run import Event
from orchestrator.store import rows
from orchestrator.store.audit_trail import Entry, Place
from orchestrator.store.tables import changes, events, runs
from orchestrator_client import values


def audit(
    connection: Connection, since: float | None, until: float | None, before: Place | None, limit: int, *, steps: bool
) -> list[Entry]:
    """Newest first. `since` is inclusive and `until` exclusive."""

    def newest(statement: Select[Any], at: Any, *rest: Any) -> Any:
        place = (at, *rest)
        if since is not None:
            statement = statement.where(at >= since)
        if until is not None:
            statement = statement.where(at < until)
        if before is not None:
            statement = statement.where(tuple_(*place) < before[: len(place)])
        return connection.execute(statement.order_by(*(column.desc() for column in place)).limit(limit))

    workflow_id = select(runs.c.workflow_id).where(runs.c.id == events.c.run_id).scalar_subquery()
    of_runs = select(events, workflow_id.label("workflow_id"))
    if not steps:
        # Matched from the start, so that nothing which a person wrote can hide an event.
        of_runs = of_runs.where(~events.c.body.startswith('{"seq":' + cast(events.c.seq, Text) + ',"kind":"step'))
    entries = [
        Entry((row.at, row.run_id, row.seq), rows.EVENT.load(row.body), row.run_id, row.workflow_id)
        for row in newest(of_runs, events.c.at, events.c.run_id, events.c.seq)
    ]
    for row in newest(select(changes), changes.c.at, changes.c.id):
        event = Event(0, row.kind, row.at, row.actor, row.credential, None, None, values.loads(row.data))
        entries.append(Entry((row.at, row.id, 0), event, None, event.data.get("workflow_id")))
    return sorted(entries, key=lambda entry: entry.place, reverse=True)[:limit]
