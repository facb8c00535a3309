"""The outbox: what is due, who is sending it, and what was given up. Claiming an entry only postpones its `due_at`."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Select, bindparam, case, delete, exists, func, select, update

from orchestrator.store.runs.batch import Row
from orchestrator.store.tables import outbox
from orchestrator_client import values
from orchestrator_client.values import JsonObject

_GIVEN_UP = outbox.c.due_at.is_(None)
_FAILED = _GIVEN_UP | outbox.c.error.is_not(None)


@dataclass(frozen=True)
class Entry:
    id: str
    run_id: str | None
    channel: str
    payload: JsonObject
    created_at: float
    due_at: float | None
    attempts: int
    error: str | None


def channels_due(connection: Connection, channels: tuple[str, ...], now: float) -> list[str]:
    found = connection.execute(_any_due(channels), {"now": now}).one()
    return [channel for channel, is_due in zip(channels, found, strict=True) if is_due]


def due(connection: Connection, channel: str, now: float, limit: int) -> list[str]:
    return list(connection.scalars(_due(channel, now).limit(limit)))


def find(connection: Connection, entry_id: str) -> Entry | None:
    row = connection.execute(select(outbox).where(outbox.c.id == entry_id)).first()
    return _entry(row) if row else None


def replace(connection: Connection, successors: Mapping[str, Iterable[Row]]) -> None:
    """Puts rows in the place of each entry, unless somebody else has done or is doing so. Needs a transaction."""
    free = select(outbox.c.id).where(outbox.c.id.in_(successors)).with_for_update(skip_locked=True)
    ours = connection.scalars(delete(outbox).where(outbox.c.id.in_(free)).returning(outbox.c.id)).all()
    add(connection, [row for entry_id in ours for row in successors[entry_id]])


def add(connection: Connection, rows: list[Row]) -> None:
    if rows:
        connection.execute(outbox.insert(), rows)


def claim(connection: Connection, channel: str, now: float, until: float) -> Entry | None:
    """Takes the entry that has been due longest. If nothing more is heard of it, it is due again at `until`."""
    first = _due(channel, now).limit(1).with_for_update(skip_locked=True).scalar_subquery()
    taken = update(outbox).where(outbox.c.id == first).values(due_at=until, attempts=outbox.c.attempts + 1)
    row = connection.execute(taken.returning(outbox)).first()
    return _entry(row) if row else None


def change(connection: Connection, entry: Entry, **columns: object) -> None:
    """Does nothing if the entry has been claimed again since it was read."""
    unchanged = (outbox.c.id == entry.id) & (outbox.c.attempts == entry.attempts)
    connection.execute(update(outbox).where(unchanged).values(**columns))


def remove(connection: Connection, entry_id: str) -> None:
    connection.execute(delete(outbox).where(outbox.c.id == entry_id))


def failed(connection: Connection, before: str | None, limit: int, *, unread: Collection[str]) -> list[Entry]:
    """Entries whose last attempt failed, newest first, whether or not they will be tried again.

    The payloads of the `unread` channels come back empty, as each may hold a run's whole state.
    """
    payload = case((outbox.c.channel.in_(unread), "{}"), else_=outbox.c.payload).label("payload")
    wanted = select(payload, *(column for column in outbox.c if column.name != "payload")).where(_FAILED)
    if before is not None:
        wanted = wanted.where(outbox.c.id < before)
    return [_entry(row) for row in connection.execute(wanted.order_by(outbox.c.id.desc()).limit(limit))]


def count_given_up(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(outbox).where(_GIVEN_UP)).scalar_one()


def count_failing(connection: Connection) -> int:
    """How many entries have failed and will be tried again."""
    return connection.execute(select(func.count()).select_from(outbox).where(_FAILED, ~_GIVEN_UP)).scalar_one()


def lock_failed(connection: Connection, entry_id: str) -> Entry | None:
    row = connection.execute(select(outbox).where(outbox.c.id == entry_id, _FAILED).with_for_update()).first()
    return _entry(row) if row else None


def _due(channel: str, now: float) -> Select[str]:
    wanted = select(outbox.c.id).where(outbox.c.channel == channel, outbox.c.due_at <= now)
    return wanted.order_by(outbox.c.due_at, outbox.c.id)


@cache
def _any_due(channels: tuple[str, ...]) -> Executable:
    return select(*(exists().where(outbox.c.channel == each, outbox.c.due_at <= bindparam("now")) for each in channels))


def _entry(row: Any) -> Entry:
    return Entry(**{**row._mapping, "payload": values.loads(row.payload)})
