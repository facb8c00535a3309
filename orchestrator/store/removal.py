"""Removing ended runs from every table but the decision log.

A run's row is locked first and removed with the rest. Every command writes under that row's revision, so one that
races with this either comes first, and the run is seen to be live, or finds no run and writes nothing.
"""

from collections.abc import Collection

from sqlalchemy import Connection, delete, exists, select, tuple_

from orchestrator.core.run import Run
from orchestrator.store import request_definitions, rows, tables
from orchestrator.store.database import Database
from orchestrator.store.tables import decision_log, outbox, queue, replacements, runs

_OF_A_RUN = [
    table
    for table in tables.metadata.sorted_tables
    if "run_id" in table.c and table not in (decision_log, replacements)
]


def lock(connection: Connection, run_id: str) -> Run | None:
    row = connection.execute(select(*rows.RUN_COLUMNS).where(runs.c.id == run_id).with_for_update()).first()
    return rows.run_of(row) if row else None


def lock_ended(connection: Connection, before: float, limit: int) -> list[Run]:
    """The runs that ended longest ago, apart from those with a step still executing or a message still to send."""
    executing = exists().where(queue.c.run_id == runs.c.id)
    sending = exists().where(outbox.c.run_id == runs.c.id, outbox.c.due_at.is_not(None))
    wanted = select(*rows.RUN_COLUMNS).where(runs.c.finished_at < before, ~executing, ~sending)
    wanted = wanted.order_by(runs.c.finished_at).limit(limit).with_for_update(skip_locked=True, of=runs)
    return [rows.run_of(row) for row in connection.execute(wanted)]


def remove(connection: Connection, run_ids: Collection[str]) -> None:
    """The runs must be locked."""
    # A start locks its row here and then the run that it replaces, so waiting would deadlock. It overwrites the row.
    key = tuple(replacements.primary_key)
    free = select(*key).where(replacements.c.run_id.in_(run_ids)).with_for_update(skip_locked=True)
    connection.execute(delete(replacements).where(tuple_(*key).in_(free)))
    # The outbox twice: the first may wait for a notice that is becoming messages, which only the second can see.
    for table in [*_OF_A_RUN, outbox]:
        connection.execute(delete(table).where(table.c.run_id.in_(run_ids)))
    workflow_ids = connection.scalars(delete(runs).where(runs.c.id.in_(run_ids)).returning(runs.c.workflow_id)).all()
    request_definitions.remove_unused(connection, set(workflow_ids))


def scrub_files(database: Database) -> bool:
    """Rewrites SQLite's file and empties its log. Returns False if a reader kept it from the latter."""
    if not database.is_sqlite:
        return True
    with database.connect() as connection:
        # `secure_delete` misses the copies that rows leave behind when a page is rearranged.
        connection.exec_driver_sql("VACUUM")
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
