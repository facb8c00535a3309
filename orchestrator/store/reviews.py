"""A page of open gates for a reviewer, and what it needs beside them, one query for the whole page."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, exists, or_, select, tuple_

from orchestrator.core.gates.records import Gate
from orchestrator.core.run import Event
from orchestrator.store import listings, rows
from orchestrator.store.listings import Place, Scope
from orchestrator.store.tables import asked, events, gates, state
from orchestrator_client import values
from orchestrator_client.values import JsonObject

_LOOKAHEAD = 2_000


def most_urgent(connection: Connection, scope: Scope, after: Place | None, limit: int) -> list[tuple[Place, Gate]]:
    """Open human gates.

    For somebody who sees only the runs that asked them, the general query sorts all of those. If they are many, a page
    of them is most likely among the first gates in line, so those are tried first.
    """
    if not scope.sees_by_role:
        place = (gates.c.urgency, gates.c.run_id, gates.c.number)
        in_line = select(*place).order_by(*place).limit(_LOOKAHEAD)
        first = (in_line if after is None else in_line.where(tuple_(*place) > after)).subquery()
        asks = exists().where(asked.c.run_id == first.c.run_id, asked.c.tag.in_(scope.tags))
        same_gate = (gates.c.run_id == first.c.run_id) & (gates.c.number == first.c.number) & ~gates.c.external
        body = select(gates.c.body).where(same_gate).scalar_subquery()
        found = connection.execute(select(first, body).where(asks, body.is_not(None)).order_by(*first.c).limit(limit))
        if len(page := found.all()) == limit:
            return [((row[0], row[1], row[2]), rows.GATE.load(row[3])) for row in page]
    return listings.human_gates(connection, scope, "urgency", after, limit)


def events_of_kinds(connection: Connection, run_ids: Collection[str], kinds: Collection[str]) -> dict[str, list[Event]]:
    """Each run's, oldest first."""
    # Matching the text spares loading the steps' events, of which there may be thousands.
    likely = or_(*(events.c.body.contains(values.dumps(kind)) for kind in kinds))
    wanted = select(events.c.run_id, events.c.body).where(events.c.run_id.in_(run_ids), likely)
    found: dict[str, list[Event]] = defaultdict(list)
    for run_id, body in connection.execute(wanted.order_by(events.c.run_id, events.c.seq)):
        if (event := rows.EVENT.load(body)).kind in kinds:
            found[run_id].append(event)
    return found


def state_values(connection: Connection, run_ids: Collection[str], keys: Collection[str]) -> dict[str, JsonObject]:
    found: dict[str, JsonObject] = defaultdict(dict)
    if keys:
        wanted = select(state.c.run_id, state.c.key, state.c.body)
        for run_id, key, body in connection.execute(wanted.where(state.c.run_id.in_(run_ids), state.c.key.in_(keys))):
            found[run_id][key] = values.loads(body)
    return found
