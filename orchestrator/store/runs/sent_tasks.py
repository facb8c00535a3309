"""`celery_task` steps that are overdue: sent long ago, unanswered, and with no timeout that will end the wait."""

from sqlalchemy import ColumnElement, Connection, and_, func, select

from orchestrator.core.run import Work
from orchestrator.store import rows
from orchestrator.store.tables import queue

OVERDUE_SECONDS = 60


def count_overdue(connection: Connection, now: float) -> tuple[int, float | None]:
    """How many there are, and when the oldest was sent."""
    count, since = connection.execute(select(func.count(), func.min(queue.c.queued_at)).where(_overdue(now))).one()
    return count, since


def overdue(connection: Connection, now: float, limit: int, run_id: str | None = None) -> list[tuple[str, Work]]:
    """Oldest first, of one run or of all."""
    wanted = select(queue.c.run_id, queue.c.body).where(_overdue(now))
    wanted = wanted if run_id is None else wanted.where(queue.c.run_id == run_id)
    found = connection.execute(wanted.order_by(queue.c.queued_at, queue.c.number).limit(limit))
    return [(row.run_id, rows.WORK.load(row.body)) for row in found]


def _overdue(now: float) -> ColumnElement[bool]:
    sent = queue.c.holder.is_not(None) & queue.c.lease_until.is_(None)
    return and_(sent, queue.c.due_at.is_(None), queue.c.queued_at <= now - OVERDUE_SECONDS)
