"""Broker messages that started no run."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from orchestrator.store import large_rows
from orchestrator.store.tables import dead_letters


def add(connection: Connection, letter_id: str, at: float, body: str, error: str) -> None:
    connection.execute(dead_letters.insert().values(id=letter_id, at=at, body=body, error=error))


def newest(connection: Connection, before: str | None, limit: int, characters: int) -> tuple[Sequence[Any], bool]:
    """As many as fit in so many characters, but at least one; and whether there are older ones."""
    wanted = select(dead_letters).order_by(dead_letters.c.id.desc())
    if before is not None:
        wanted = wanted.where(dead_letters.c.id < before)
    sizes = connection.scalars(wanted.with_only_columns(func.length(dead_letters.c.body)).limit(limit + 1)).all()
    found = connection.execute(wanted.limit(large_rows.fitting(sizes[:limit], characters))).all()
    return found, 0 < len(found) < len(sizes)


def remove(connection: Connection, until: float) -> int:
    return connection.execute(dead_letters.delete().where(dead_letters.c.at <= until)).rowcount


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(dead_letters)).scalar_one()
