"""Each schedule's next time, and whether it is paused."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, tuple_, update

from orchestrator.store.tables import schedules

_KEY = (schedules.c.workflow_id, schedules.c.name)
_DUE = (
    select(*_KEY).where(schedules.c.due_at <= bindparam("now")).order_by(schedules.c.due_at).limit(bindparam("limit"))
)


@dataclass
class StoredSchedule:
    workflow_id: str
    name: str
    timing: str
    paused: bool = False
    next_at: float | None = None
    due_at: float | None = None
    last_run_id: str | None = None
    error: str | None = None

    def move_to(self, next_at: float | None) -> None:
        self.next_at = self.due_at = next_at


@dataclass(frozen=True)
class Counts:
    active: int = 0
    paused: int = 0
    failing: int = 0
    lag_seconds: float = 0


def due(connection: Connection, now: float, limit: int) -> list[tuple[str, str]]:
    return [(row.workflow_id, row.name) for row in connection.execute(_DUE, {"now": now, "limit": limit})]


def lock(connection: Connection, workflow_id: str, name: str, *, wait: bool) -> StoredSchedule | None:
    """Without `wait`, None also if somebody else has it locked."""
    wanted = select(schedules).where(_is(workflow_id, name)).with_for_update(skip_locked=not wait)
    return next(iter(_read(connection, wanted)), None)


def lock_all(connection: Connection, workflow_id: str) -> list[StoredSchedule]:
    return _read(connection, select(schedules).where(schedules.c.workflow_id == workflow_id).with_for_update())


def add(connection: Connection, new: list[StoredSchedule]) -> None:
    if new:
        connection.execute(schedules.insert(), list(map(asdict, new)))


def write(connection: Connection, changed: StoredSchedule) -> None:
    connection.execute(update(schedules).where(_is(changed.workflow_id, changed.name)).values(asdict(changed)))


def remove(connection: Connection, workflow_id: str, names: Collection[str]) -> None:
    if names:
        connection.execute(delete(schedules).where(schedules.c.workflow_id == workflow_id, schedules.c.name.in_(names)))


def page(
    connection: Connection, hidden: Collection[str], workflow_id: str | None, after: tuple[str, str] | None, limit: int
) -> list[StoredSchedule]:
    wanted = select(schedules).where(schedules.c.workflow_id.not_in(hidden)).order_by(*_KEY).limit(limit)
    wanted = wanted.where(schedules.c.workflow_id == workflow_id) if workflow_id else wanted
    return _read(connection, wanted.where(tuple_(*_KEY) > after) if after else wanted)


def counts(connection: Connection, now: float) -> Counts:
    active = ~schedules.c.paused
    count, fails = func.count(), active & schedules.c.error.is_not(None)
    wanted = select(count.filter(active), count.filter(~active), count.filter(fails), func.min(schedules.c.due_at))
    running, paused, failing, first = connection.execute(wanted).one()
    return Counts(running, paused, failing, 0 if first is None else max(0, round(now - first, 3)))


def _is(workflow_id: str, name: str) -> ColumnElement[bool]:
    return (schedules.c.workflow_id == workflow_id) & (schedules.c.name == name)


def _read(connection: Connection, wanted: Any) -> list[StoredSchedule]:
    return [StoredSchedule(**row) for row in connection.execute(wanted).mappings()]
