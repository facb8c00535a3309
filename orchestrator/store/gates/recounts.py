"""Groups of open gates whose signers beat has to count again, because a user changed."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, select, tuple_, update

from orchestrator.core.gates.records import Gate
from orchestrator.store import rows
from orchestrator.store.database import insert
from orchestrator.store.tables import gates, inbox, recounts
from orchestrator.store.tables.open_gates import IS_STALLED
from orchestrator_client import values

# A group is the gates that ask one tag, or one of these. A migration may ask for all.
STALLED, ALL = "stalled", "all"

# A gate's age, run and number.
Position = tuple[float, str, int]

_NEXT_DUE = select(recounts).where(recounts.c.due_at <= bindparam("now")).order_by(recounts.c.due_at).limit(1)


@dataclass(frozen=True)
class Recount:
    tag: str
    version: int
    # The last gate that the pass under way has counted.
    after: Position | None
    # Whether another pass follows this one.
    again: bool


def request(connection: Connection, tags: Iterable[str]) -> None:
    """A group that is being counted starts over."""
    fresh = {"due_at": 0, "after": None, "again": True}
    statement = insert(connection, recounts).values([{"tag": tag, "version": 0, **fresh} for tag in sorted(tags)])
    changes = {"version": recounts.c.version + 1, **fresh}
    connection.execute(statement.on_conflict_do_update(index_elements=["tag"], set_=changes))


def next_due(connection: Connection, now: float) -> Recount | None:
    row = connection.execute(_NEXT_DUE, {"now": now}).first()
    return Recount(row.tag, row.version, row.after and tuple(values.loads(row.after)), row.again) if row else None


def next_gates(connection: Connection, recount: Recount, limit: int) -> list[tuple[Position, Gate]]:
    listed = gates if recount.tag in (STALLED, ALL) else inbox
    place = (listed.c.opened_at, listed.c.run_id, listed.c.number)
    if listed is inbox:
        same_gate = (gates.c.run_id == inbox.c.run_id) & (gates.c.number == inbox.c.number)
        body = select(gates.c.body).where(same_gate).scalar_subquery()
        wanted = select(*place, body).where(inbox.c.tag == recount.tag)
    else:
        wanted = select(*place, gates.c.body).where(IS_STALLED if recount.tag == STALLED else ~gates.c.external)
    if recount.after:
        wanted = wanted.where(tuple_(*place) > recount.after)
    found = connection.execute(wanted.order_by(*place).limit(limit))
    return [((row[0], row[1], row[2]), rows.GATE.load(row[3])) for row in found]


def postpone(connection: Connection, recount: Recount, due_at: float, after: Position | None, *, again: bool) -> None:
    """Does nothing if the group was requested anew, or another pass got there first. The same holds for `remove`."""
    progress = {"after": after and values.dumps(list(after)), "version": recount.version + 1}
    unchanged = (recounts.c.tag == recount.tag) & (recounts.c.version == recount.version)
    connection.execute(update(recounts).where(unchanged).values(due_at=due_at, again=again, **progress))


def remove(connection: Connection, recount: Recount) -> None:
    connection.execute(delete(recounts).where(recounts.c.tag == recount.tag, recounts.c.version == recount.version))
