"""A page of open gates for a reviewer, and what it needs beside them, one query for the whole page."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, func, select, tuple_

from orchestrator.core.run import Event
from orchestrator.store import audit_trail, large_rows, listings, rows
from orchestrator.store.listings import ListedGate, Place, Scope
from orchestrator.store.tables import events, gates, state
from orchestrator_client import values
from orchestrator_client.values import JsonObject

_LOOKAHEAD = 2_000
_CARRIED_VALUES = ("input", "subject", "evidence_ids", "source", "response_hash", "poll_id", "observed_at")


def most_urgent(connection: Connection, scope: Scope, after: Place | None, limit: int) -> list[ListedGate]:
    """Open human gates.

    For somebody who sees only the runs that asked them, the general query sorts all of those. If they are many, a page
    of them is most likely among the first gates in line, so those are tried first.
    """
    if not scope.sees_by_role:
        place = (gates.c.urgency, gates.c.run_id, gates.c.number)
        in_line = select(*place, gates.c.workflow_id).order_by(*place).limit(_LOOKAHEAD)
        first = (in_line if after is None else in_line.where(tuple_(*place) > after)).subquery()
        asks = scope.admits_one(first.c.run_id, first.c.workflow_id)
        same_gate = (gates.c.run_id == first.c.run_id) & (gates.c.number == first.c.number) & ~gates.c.external
        body = select(listings.inline_gate(connection)).where(same_gate).scalar_subquery()
        order = (first.c.urgency, first.c.run_id, first.c.number)
        found = connection.execute(select(*order, body).where(asks, body.is_not(None)).order_by(*order).limit(limit))
        if len(page := found.all()) == limit:
            return listings.listed_gates(page)
    return listings.human_gates(connection, scope, "urgency", after, limit)


def remarks(
    connection: Connection, nodes: Collection[tuple[str, str]], most: int
) -> dict[tuple[str, str], list[Event]]:
    """The last remarks at each of these runs' nodes, oldest first, without the values that votes carried."""
    node = (events.c.run_id, events.c.remark_on)
    age = func.row_number().over(partition_by=node, order_by=events.c.seq.desc())
    of_nodes = (events.c.run_id.in_({run_id for run_id, _ in nodes}), events.c.remark_on.in_({id for _, id in nodes}))
    aged = select(*events.primary_key, age.label("age")).where(events.c.remark_on.is_not(None), *of_nodes).subquery()
    wanted = select(*events.primary_key, events.c.remark_on).where(aged.c.age <= most).order_by(events.c.seq)
    wanted = wanted.join_from(aged, events, (events.c.run_id == aged.c.run_id) & (events.c.seq == aged.c.seq))
    found: dict[tuple[str, str], list[Event]] = defaultdict(list)
    for row in large_rows.measured(connection, wanted, events, audit_trail.LISTED_EVENT):
        event = rows.EVENT.load(row.text())
        event.data = {name: value for name, value in event.data.items() if name not in _CARRIED_VALUES}
        found[row.columns.run_id, row.columns.remark_on].append(event)
    return found


def state_values(connection: Connection, run_ids: Collection[str], keys: Collection[str]) -> dict[str, JsonObject]:
    found: dict[str, JsonObject] = defaultdict(dict)
    if keys:
        wanted = select(state.c.run_id, state.c.key, state.c.body)
        for run_id, key, body in connection.execute(wanted.where(state.c.run_id.in_(run_ids), state.c.key.in_(keys))):
            found[run_id][key] = values.loads(body)
    return found
