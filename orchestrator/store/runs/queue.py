"""The queue across all runs: what is due, whose lease has gone, and whose message may be lost."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, tuple_, update

from orchestrator.core.run import Work
from orchestrator.store import rows
from orchestrator.store.tables import gates, queue

_KEY = tuple_(queue.c.run_id, queue.c.number)
_DUE_WORK, _DUE_GATES = (
    select(table.c.run_id, table.c.number)
    .where(table.c.due_at <= bindparam("now"), table.c.run_id.not_in(bindparam("skipped", expanding=True)))
    .order_by(table.c.due_at)
    .limit(bindparam("limit"))
    for table in (queue, gates)
)
_EXPIRED = (
    select(queue.c.run_id, queue.c.body)
    .where(queue.c.lease_until <= bindparam("now"), queue.c.run_id.not_in(bindparam("skipped", expanding=True)))
    .limit(bindparam("limit"))
)
_FIRST_QUEUE_AFTER = (
    select(queue.c.queue, queue.c.sent_at)
    .where(queue.c.queue > bindparam("after"), queue.c.sent_at.is_not(None))
    .order_by(queue.c.queue, queue.c.sent_at)
    .limit(1)
)


def due(connection: Connection, now: float, limit: int, skipped: Collection[str] = ()) -> dict[str, list[int]]:
    """The runs that have a timer due, each with the numbers of its due work."""
    found: dict[str, list[int]] = defaultdict(list)
    parameters = {"now": now, "limit": limit, "skipped": list(skipped)}
    for run_id, number in connection.execute(_DUE_WORK, parameters):
        found[run_id].append(number)
    for run_id, _ in connection.execute(_DUE_GATES, parameters):
        found.setdefault(run_id, [])
    return found


def expired(connection: Connection, now: float, limit: int, skipped: Collection[str] = ()) -> list[tuple[str, Work]]:
    found = connection.execute(_EXPIRED, {"now": now, "limit": limit, "skipped": list(skipped)})
    return [(run_id, rows.WORK.load(body)) for run_id, body in found]


def renew(connection: Connection, holders: Collection[str], until: float) -> None:
    held = queue.c.lease_until.is_not(None) & queue.c.holder.in_(holders)
    connection.execute(update(queue).where(_unlocked(held)).values(lease_until=until))


def end_lease(connection: Connection, run_id: str, number: int) -> None:
    connection.execute(update(queue).where(queue.c.run_id == run_id, queue.c.number == number).values(lease_until=None))


def oldest_messages(connection: Connection) -> dict[str, float]:
    """For each queue, when its oldest unclaimed message was sent. It reads one index entry per queue."""
    found: dict[str, float] = {}
    after = ""
    while row := connection.execute(_FIRST_QUEUE_AFTER, {"after": after}).first():
        after, found[row.queue] = row.queue, row.sent_at
    return found


def take_unclaimed(
    connection: Connection, name: str, sent_before: float, now: float, limit: int
) -> list[tuple[str, Work]]:
    """Unclaimed work whose message is that old. It is noted as sent again now."""
    lost = _unlocked((queue.c.queue == name) & (queue.c.sent_at < sent_before), limit)
    taken = connection.execute(update(queue).where(lost).values(sent_at=now).returning(queue.c.run_id, queue.c.body))
    return sorted(
        ((run_id, rows.WORK.load(body)) for run_id, body in taken), key=lambda each: (each[0], each[1].number)
    )


def depths(connection: Connection) -> dict[str, tuple[int, float]]:
    """For each queue, how many steps wait for a worker, and since when."""
    waiting = select(queue.c.queue, func.count(), func.min(queue.c.queued_at)).where(queue.c.sent_at.is_not(None))
    return {name: (count, since) for name, count, since in connection.execute(waiting.group_by(queue.c.queue))}


def _unlocked(condition: Any, limit: int | None = None) -> ColumnElement[bool]:
    """Skips rows that a command is changing. They need no recovery, and waiting for them could deadlock."""
    return _KEY.in_(select(*_KEY.clauses).where(condition).limit(limit).with_for_update(skip_locked=True))
