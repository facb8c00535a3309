"""Kept signals, and the steps that wait for one. Whoever pairs them holds their address's lock."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, select, tuple_, update

from orchestrator.core.signals.records import Signal
from orchestrator.store.files import holders
from orchestrator.store.rows import Body
from orchestrator.store.tables import commands, signal_waits, signals
from orchestrator_client import files

# How long a repeat is recognised after its signal was taken, discarded or expired.
REMEMBERED_SECONDS = 7 * 86_400

_WAITS_AT_ONCE = 20
_SIGNAL = Body(Signal)
_KEPT = signals.c.body.is_not(None)
# Nothing expires while its address has a command: a step that waited in time may not have looked yet.
_DUE = (
    select(signals.c.id, _KEPT)
    .where(signals.c.due_at <= bindparam("now"), ~exists().where(commands.c.run_id == signals.c.address))
    .order_by(signals.c.due_at)
    .limit(bindparam("limit"))
)


class Wait(NamedTuple):
    run_id: str
    number: int


class Earlier(NamedTuple):
    id: str
    run_id: str | None
    request: str


def waits(connection: Connection, address: str) -> Iterator[Wait]:
    """Oldest first, and read in batches, since the first is nearly always the one that is wanted."""
    order = signal_waits.c["since", "run_id", "number"]
    wanted = first = select(*order).where(signal_waits.c.address == address).order_by(*order).limit(_WAITS_AT_ONCE)
    while found := connection.execute(wanted).all():
        yield from (Wait(row.run_id, row.number) for row in found)
        wanted = first.where(tuple_(*order) > tuple(found[-1]))


def earlier(connection: Connection, retry_key: str) -> Earlier | None:
    found = connection.execute(select(*signals.c["id", "run_id", "request"]).where(signals.c.retry_key == retry_key))
    return next((Earlier(*row) for row in found.all()), None)


def add(
    connection: Connection, address: str, signal: Signal, retry_key: str | None, request: str, taken_by: str | None
) -> None:
    """Keeps the signal, or else remembers which run took it."""
    fate = _over(signal.sent_at, taken_by) if taken_by else {"body": _SIGNAL.dump(signal), "due_at": signal.expires_at}
    connection.execute(
        signals.insert(), {"id": signal.id, "address": address, "retry_key": retry_key, "request": request} | fate
    )
    if not taken_by and (carried := files.claimed(signal.data)):
        holders.hold(connection, signal, carried)


def kept(connection: Connection, address: str, unexpired_at: float) -> Iterator[Signal]:
    """Oldest first, and read one at a time, since each may be large. Each is locked against being discarded."""
    wanted = select(signals.c.body).where(signals.c.address == address, _KEPT, signals.c.due_at > unexpired_at)
    after = ""
    while body := connection.scalar(
        wanted.where(signals.c.id > after).order_by(signals.c.id).limit(1).with_for_update()
    ):
        signal = _SIGNAL.load(body)
        after = signal.id
        yield signal


def count_kept(connection: Connection, address: str | None = None) -> int:
    wanted = select(func.count()).select_from(signals).where(_KEPT)
    return connection.execute(wanted.where(signals.c.address == address) if address else wanted).scalar_one()


def count_waits(connection: Connection) -> tuple[int, float | None]:
    """How many steps wait, and since when the oldest has."""
    count, since = connection.execute(select(func.count(), func.min(signal_waits.c.since))).one()
    return count, since


def page(connection: Connection, after: str, limit: int, now: float) -> Iterator[Signal]:
    """What is kept, oldest first."""
    wanted = select(signals.c.id).where(_KEPT, signals.c.due_at > now, signals.c.id > after)
    for signal_id in connection.scalars(wanted.order_by(signals.c.id).limit(limit)).all():
        if body := connection.scalar(select(signals.c.body).where(signals.c.id == signal_id)):
            yield _SIGNAL.load(body)


def stop_keeping(connection: Connection, ids: Collection[str], now: float, taken_by: str | None = None) -> int:
    """Drops their data. Returns how many were still kept."""
    return _drop_data(connection, signals.c.id.in_(ids), now, taken_by)


def due(connection: Connection, now: float, limit: int) -> tuple[list[str], list[str]]:
    """The ids of kept signals that have expired, and of rows that need no longer be remembered."""
    found = connection.execute(_DUE, {"now": now, "limit": limit}).all()
    return [row[0] for row in found if row[1]], [row[0] for row in found if not row[1]]


def expire(connection: Connection, expired: Collection[str], forgotten: Collection[str], now: float) -> int:
    """Returns how many expired. It waits for no row, so that two beats cannot deadlock."""
    connection.execute(delete(signals).where(_unlocked(forgotten)))
    return _drop_data(connection, _unlocked(expired), now, None)


def _drop_data(connection: Connection, which: ColumnElement[bool], now: float, taken_by: str | None) -> int:
    dropping = update(signals).where(_KEPT, which).values(_over(now, taken_by))
    if ids := connection.scalars(dropping.returning(signals.c.id)).all():
        holders.release(connection, ids)
    return len(ids)


def _unlocked(ids: Collection[str]) -> ColumnElement[bool]:
    free = select(signals.c.id).where(signals.c.id.in_(ids)).with_for_update(skip_locked=True)
    return signals.c.id.in_(free.correlate(None))


def _over(now: float, taken_by: str | None) -> dict[str, Any]:
    return {"body": None, "run_id": taken_by, "due_at": now + REMEMBERED_SECONDS}
