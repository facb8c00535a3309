"""Migrating the schema, and refusing to run on another."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from orchestrator.store.database import Database
from orchestrator_client.errors import SetupError

# Any number that nothing else locks on.
_MIGRATION_LOCK = 7_202_612


def config() -> Config:
    found = Config()
    found.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return found


def upgrade(database: Database, revision: str = "head") -> None:
    """Several processes may do this at once."""
    if _is_current(database):
        return
    with database.transaction() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # Another upgrade may take minutes.
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        migrating = config()
        migrating.attributes["connection"] = connection
        command.upgrade(migrating, revision)


def require_current(database: Database) -> None:
    if not _is_current(database):
        raise SetupError("The database's schema is older than this release. Run `orchestrator db upgrade` first.")


def _is_current(database: Database) -> bool:
    scripts = ScriptDirectory.from_config(config())
    with database.connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError(f"The database's schema ({revision}) is from a newer release. Install that release.")
    return revision == scripts.get_current_head()
