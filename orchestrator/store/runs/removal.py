"""Removing ended runs from every table but the decision log.

A run's row is locked first and removed with the rest. Every command writes under that row's revision, so one that
races with this either comes first, and the run is seen to be live, or finds no run and writes nothing.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, or_, select, tuple_

from orchestrator.core.run import Run
from orchestrator.store import rows, tables
from orchestrator.store.composition import families
from orchestrator.store.database import Database
from orchestrator.store.definitions import request_definitions
from orchestrator.store.files import holders
from orchestrator.store.tables import commands, decision_log, due_tasks, lineage, outbox, queue, replacements, runs
from orchestrator.store.tables.search import FULL_TEXT

# A family may be larger than the number of parameters that a statement takes.
_IDS_AT_ONCE = 1_000
_OF_A_RUN = [
    table
    for table in tables.metadata.sorted_tables
    if "run_id" in table.c and table not in (decision_log, lineage, replacements, tables.run_files)
]


def lock_family(connection: Connection, root_id: str) -> list[Run]:
    """The root and then its descendants. Empty if they have been removed."""
    root = _locked(connection, select(*rows.RUN_COLUMNS).where(runs.c.id == root_id).with_for_update())
    return root + (lock_descendants(connection, root[0]) if root else [])


def lock_descendants(connection: Connection, root: Run) -> list[Run]:
    wanted = select(*rows.RUN_COLUMNS).order_by(runs.c.id).with_for_update()
    ids = families.descendants(connection, root.id) if root.family else []
    return [run for some in _batches(ids) for run in _locked(connection, wanted.where(runs.c.id.in_(some)))]


def lock_ended(connection: Connection, before: float, limit: int) -> list[Run]:
    """The roots that ended longest ago, apart from those whose family ended later or still has something to do."""
    member = runs.alias("member")
    unfinished = or_(member.c.finished_at.is_(None), member.c.finished_at >= before, _is_busy(member.c.id, before))
    descendant_is_busy = exists().where(lineage.c.root_id == runs.c.id, member.c.id == lineage.c.run_id, unfinished)
    wanted = select(*rows.RUN_COLUMNS).where(runs.c.finished_at < before, runs.c.parent_id.is_(None))
    wanted = wanted.where(~_is_busy(runs.c.id, before), ~descendant_is_busy).order_by(runs.c.finished_at).limit(limit)
    return _locked(connection, wanted.with_for_update(skip_locked=True, of=runs))


def _is_busy(run_id: Any, since: float) -> ColumnElement[bool]:
    """Whether a step of the run still executes, or a message, a command or a gated task is still on its way.

    An event since that time counts too, unless it is a step's: the signed record of the removal would not cover it.
    """
    events = tables.events
    is_recent = (events.c.at >= since) & ~events.c.kind.startswith("step")
    return or_(
        exists().where(events.c.run_id == run_id, is_recent).correlate_except(events),
        exists().where(queue.c.run_id == run_id).correlate_except(queue),
        exists().where(outbox.c.run_id == run_id, outbox.c.due_at.is_not(None)).correlate_except(outbox),
        exists().where(commands.c.run_id == run_id).correlate_except(commands),
        exists().where(due_tasks.c.run_id == run_id).correlate_except(due_tasks),
    )


def _locked(connection: Connection, wanted: Select[Any, Any]) -> list[Run]:
    return [rows.run_of(row) for row in connection.execute(wanted)]


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))


def remove(connection: Connection, removed: Sequence[Run]) -> None:
    """The runs must be locked, and be whole families."""
    for run_ids in _batches([run.id for run in removed]):
        _remove(connection, run_ids)
    for run_ids in _batches([run.id for run in removed if run.parent]):
        families.forget(connection, run_ids)


def _remove(connection: Connection, run_ids: Collection[str]) -> None:
    # A starting run locks this row and then the run that it replaces, so waiting for it would deadlock. Skipping the
    # row is safe, since that start overwrites it.
    key = tuple(replacements.primary_key)
    free = select(*key).where(replacements.c.run_id.in_(run_ids)).with_for_update(skip_locked=True)
    connection.execute(delete(replacements).where(tuple_(*key).in_(free)))
    holders.release(connection, run_ids)
    # The outbox is cleared twice. The first delete may wait for a commit that adds rows which it cannot see.
    for table in [*_OF_A_RUN, outbox]:
        connection.execute(delete(table).where(table.c.run_id.in_(run_ids)))
    workflow_ids = connection.scalars(delete(runs).where(runs.c.id.in_(run_ids)).returning(runs.c.workflow_id)).all()
    request_definitions.remove_unused(connection, set(workflow_ids))


def scrub_files(database: Database) -> bool:
    """Rewrites SQLite's file and empties its log. Returns False if a reader kept it from the latter."""
    if not database.is_sqlite:
        return True
    with database.connect() as connection:
        # The full-text index keeps a removed run's words until it is merged.
        connection.exec_driver_sql(f"INSERT INTO {FULL_TEXT} ({FULL_TEXT}) VALUES ('optimize')")
        # `secure_delete` misses the copies that rows leave behind when a page is rearranged.
        connection.exec_driver_sql("VACUUM")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
