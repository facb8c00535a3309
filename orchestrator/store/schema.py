"""Migrating the schema, and refusing to run on another."""

from collections.abc import Callable
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect
from sqlalchemy.exc import OperationalError

from orchestrator.store.database import Database
from orchestrator.store.migrations.progress import Progress, Report, to_stderr
from orchestrator.store.tables import metadata
from orchestrator_client.errors import SetupError

# Any number that nothing else locks on.
_MIGRATION_LOCK = 7_202_612
# With fewer, an upgrade takes a moment and says nothing.
_MANY_EVENTS = 10_000
_LARGE_TABLE_BYTES = 1024 * 1024
# An upgrade that waits longer than this for a lock says so.
_QUIET_WAIT = "2s"
# A step, or the wait for another upgrade, may take minutes. Compiling each batch's statement costs more than it saves.
_SETTINGS_TO_TURN_OFF = ("lock_timeout", "statement_timeout", "idle_in_transaction_session_timeout", "jit")


def config() -> Config:
    found = Config()
    found.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return found


def upgrade(database: Database, revision: str = "head", report: Report = to_stderr) -> None:
    """All or nothing, and several processes may do it at once. `report` hears how a long one is going."""
    if _is_current(database):
        return
    migrating, progress = config(), Progress()
    with database.transaction() as connection:
        if not database.is_sqlite:
            _wait_for_other_upgrades(connection, report)
        if current := MigrationContext.configure(connection).get_current_revision():
            pending = list(ScriptDirectory.from_config(migrating).iterate_revisions(revision, current))
            if not pending:
                return
            if not database.is_sqlite:
                _lock_tables(connection, report)
            if connection.exec_driver_sql(f"SELECT 1 FROM events LIMIT 1 OFFSET {_MANY_EVENTS}").first():
                progress = Progress(report, [script.doc for script in reversed(pending)])
        progress.say("Upgrading the database. If this is cut short, it stays as it was.")
        migrating.attributes |= {"connection": connection, "progress": progress}
        command.upgrade(migrating, revision)
        progress.say("Saving the changes.")
        if current and not database.is_sqlite:
            _analyze_large_tables(connection)
    if current and database.is_sqlite:
        with database.connect() as connection:  # The log has grown to the size of the database, and would stay so.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()


def require_current(database: Database) -> None:
    if not _is_current(database):
        raise SetupError("The database's schema is older than this release. Run `orchestrator db upgrade` first.")


def _wait_for_other_upgrades(connection: Connection, report: Report) -> None:
    connection.exec_driver_sql("; ".join(f"SET LOCAL {name} = 0" for name in _SETTINGS_TO_TURN_OFF))
    waiting = "Waiting for another upgrade of this database to end."
    is_new = not inspect(connection).has_table("alembic_version")
    _lock(connection, f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})", lambda: None if is_new else report(waiting))


def _lock_tables(connection: Connection, report: Report) -> None:
    """All at the start. Locking each as its step comes could end in a deadlock after minutes of work."""
    waiting = "Waiting for other sessions to leave the database's tables. Is a backup or an old process still running?"
    _lock(connection, f"LOCK TABLE {', '.join(_our_tables(connection))}", lambda: report(waiting))


def _lock(connection: Connection, statement: str, on_long_wait: Callable[[], None]) -> None:
    connection.exec_driver_sql(f"SAVEPOINT waiting; SET LOCAL lock_timeout = '{_QUIET_WAIT}'")
    try:
        connection.exec_driver_sql(f"{statement}; SET LOCAL lock_timeout = 0")
    except OperationalError as error:
        if error.connection_invalidated:
            raise
        on_long_wait()
        connection.exec_driver_sql(f"ROLLBACK TO waiting; {statement}")
    connection.exec_driver_sql("RELEASE waiting")


def _analyze_large_tables(connection: Connection) -> None:
    """The planner knows nothing of a new column, and autovacuum would not look until many rows had changed."""
    for table in _our_tables(connection):
        if connection.exec_driver_sql(f"SELECT pg_relation_size('{table}')").scalar_one() > _LARGE_TABLE_BYTES:
            connection.exec_driver_sql(f"ANALYZE {table}")


def _our_tables(connection: Connection) -> list[str]:
    return sorted(metadata.tables.keys() & inspect(connection).get_table_names())


def _is_current(database: Database) -> bool:
    scripts = ScriptDirectory.from_config(config())
    with database.connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError(f"The database's schema ({revision}) is from a newer release. Install that release.")
    return revision == scripts.get_current_head()
