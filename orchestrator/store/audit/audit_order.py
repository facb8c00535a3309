"""The one order in which events, changes and decisions are listed, so that paging never skips one.

Their own times cannot give that order, because a command may commit after another that began later. So a command
leaves `listed_at` empty, and readers see only the rows that have one. `extend` fills it in for committed rows, always
later than any that it gave before. That is the row's own time, unless the row came late. Only callers of `extend` wait
for each other: commands take no lock for it.
"""

import math
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Column, Connection, Select, Table, case, literal_column, select, tuple_, update

from orchestrator.store.database import Database
from orchestrator.store.monitoring import gauges
from orchestrator.store.tables import changes, decision_log, events, workflow_versions

# When an entry was listed, its run's or change's id, and its sequence number.
Position = tuple[float, str, int]

# Workflow versions are listed only so that they are sealed in the same order.
_TABLES = (events, changes, decision_log, workflow_versions)
_RANDOM_TEXT = {"sqlite": "hex(randomblob(16))", "postgresql": "replace(gen_random_uuid()::text, '-', '')"}
_ROWS_PER_PASS = 5_000
# The highest `listed_at` so far, and the most by which any row's has been later than its own time.
_LISTED_UNTIL, _GREATEST_DELAY = "audit_listed_until", "audit_greatest_delay"


@dataclass(frozen=True)
class Span:
    """Of the entries' own times. `since` is inclusive and `until` exclusive."""

    since: float | None = None
    until: float | None = None


def catch_up(database: Database, most_passes: int = sys.maxsize) -> int:
    """Lists all that has committed, so that a reader finds what they have just done. Returns how many."""
    total = 0
    for _ in range(most_passes):
        total += (listed := extend(database))
        if listed < _ROWS_PER_PASS:
            break
    return total


def extend(database: Database) -> int:
    """Lists the oldest of the rows that wait. Returns how many."""
    with database.connect() as connection:
        if all(at is None for at in _waiting_times(connection, 0)):
            return 0
        with database.writing(connection):
            earliest = math.nextafter(gauges.lock(connection, _LISTED_UNTIL), math.inf)
            # All tables share one cut-off time, so that a backlog is listed in the order in which it happened.
            cut = min((at for at in _waiting_times(connection, _ROWS_PER_PASS) if at is not None), default=None)
            times = [at for table in _TABLES for at in _list(connection, table, earliest, cut)]
            if times:
                gauges.write(connection, _LISTED_UNTIL, max(earliest, *times))
                if (delay := earliest - min(times)) > 0:
                    gauges.write(connection, _GREATEST_DELAY, delay, if_at_most=delay)
            return len(times)


def listed_until(connection: Connection) -> float | None:
    """Every row that is listed from now on gets a later `listed_at`. None if no row has one."""
    return gauges.read(connection, _LISTED_UNTIL)


def in_order(
    connection: Connection, table: Table, span: Span, past: Position | None, *, newest_first: bool = False
) -> Select[Any]:
    """Selects the positions of the listed rows in the span, from the one after `past`."""
    listed_at, place = table.c.listed_at, (table.c.listed_at, *table.primary_key)
    wanted = select(*place).where(listed_at.is_not(None))
    # The index is given one bound at each end. With two, it might be read from the looser one on every page.
    lower, upper = [], []
    if span.since is not None:
        wanted = wanted.where(table.c.at >= span.since)
        lower.append((span.since, listed_at >= span.since))
    if span.until is not None:
        wanted = wanted.where(table.c.at < span.until)
        latest = span.until + (gauges.read(connection, _GREATEST_DELAY) or 0) + 1
        upper.append((latest, listed_at <= latest))
    if past is not None and newest_first:
        upper.insert(0, (past[0], tuple_(*place) < past[: len(place)]))
    elif past is not None:
        lower.insert(0, (past[0], tuple_(*place) > past[: len(place)]))
    for bounds, tightest in [(lower, max), (upper, min)]:
        if bounds:
            wanted = wanted.where(tightest(bounds, key=lambda bound: bound[0])[1])
    return wanted.order_by(*(column.desc() if newest_first else column for column in place))


def _own_time(table: Table) -> Column[float]:
    return table.c.created_at if table is workflow_versions else table.c.at


def _waiting(table: Table) -> Select[Any]:
    """The order keeps PostgreSQL on the index even if its statistics were taken while many rows waited."""
    return select(_own_time(table)).where(table.c.listed_at.is_(None)).order_by(_own_time(table))


def _waiting_times(connection: Connection, skip: int) -> list[float | None]:
    """For each table, the time of the row that waits behind `skip` others, if there is one."""
    return list(connection.execute(_select_waiting_times(skip)).one())


@cache
def _select_waiting_times(skip: int) -> Select[Any]:
    return select(*(_waiting(table).offset(skip).limit(1).scalar_subquery() for table in _TABLES))


def _list(connection: Connection, table: Table, earliest: float, cut: float | None) -> list[float]:
    """Returns the rows' own times. A row that is locked, as by erasing, is left for a later pass."""
    key, at = tuple(table.primary_key), _own_time(table)
    waiting = (
        _waiting(table).with_only_columns(*key).order_by(*key).limit(_ROWS_PER_PASS).with_for_update(skip_locked=True)
    )
    if cut is not None:
        waiting = waiting.where(at <= cut)
    listed = update(table).where(tuple_(*key).in_(waiting))
    listed = listed.values(listed_at=case((at < earliest, earliest), else_=at))
    if "salt" in table.c:
        listed = listed.values(salt=literal_column(_RANDOM_TEXT[connection.dialect.name]))
    return list(connection.scalars(listed.returning(at)))
