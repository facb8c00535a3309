"""The audit trail straight from the database. A server that had been tampered with could not vouch for itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import SecretStr

from orchestrator.beat.seals import confirm_retention
from orchestrator.broker.celery_broker import MEMORY_URL, CeleryBroker, create_app
from orchestrator.cli.processes import data_directory
from orchestrator.engine.commands import sealing
from orchestrator.engine.engine import Engine
from orchestrator.engine.queries.audit import sealed_trail
from orchestrator.proof.keyring import read_token
from orchestrator.proof.seals import SEAL
from orchestrator.proof.verification import Item
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.audit import seals, trail_entries
from orchestrator.store.database import Database
from orchestrator.store.migrations.progress import Progress, to_stderr
from orchestrator_client.errors import SetupError
from orchestrator_client.receipts.tokens import BadToken

# Fewer are sealed in a moment.
_MANY_ENTRIES = 50_000


def open_engine(data_dir: Path | None) -> Engine:
    """On `dev`'s database if there is a `data_dir`, or if no fleet is set and the default directory has one."""
    settings = Settings.load()
    if (
        data_dir is None
        and not settings.database_url
        and data_directory.database_path(data_directory.DEFAULT).is_file()
    ):
        data_dir = data_directory.DEFAULT
    if data_dir is None and not settings.database_url:
        raise SetupError("Set ORCHESTRATOR_DATABASE_URL to a fleet's database, or give `dev`'s with --data-dir.")
    if data_dir is None:
        return engine_on(Database(settings.required("database_url"), prepare=False), settings)
    database = data_directory.open_database(data_dir)
    if not settings.signing_key and (key := data_directory.stored_signing_key(data_dir)):
        settings.signing_key = SecretStr(key)
    return engine_on(database, settings)


def engine_on(database: Database, settings: Settings) -> Engine:
    schema.require_current(database)
    return Engine(database, CeleryBroker(create_app(MEMORY_URL)), settings)  # Sealing sends no message.


@contextmanager
def reading(engine: Engine) -> Iterator[tuple[Iterator[Item], int, int]]:
    """The trail as it is at one moment, how many seals it has, and how many entries are not sealed yet."""
    while engine.keyring.can_sign and confirm_retention(engine):
        pass
    with engine.database.snapshot() as connection:
        last = seals.last(connection)
        waiting = trail_entries.count_after(connection, seals.last_place(connection))
        yield sealed_trail.items(connection), last.number if last else 0, waiting


def bring_up_to_date(engine: Engine) -> int:
    """Seals what waits, if this process has the key, and says how far a long job is. Returns how many entries."""
    if not engine.keyring.can_sign:
        return 0
    with engine.database.connect() as connection:
        waiting = trail_entries.count_after(connection, seals.last_place(connection))
    progress = Progress(to_stderr if waiting > _MANY_ENTRIES else None)
    progress.say("Sealing the audit trail. Processes may run meanwhile. If this is cut short, beat does the rest.")
    return sealing.seal_all(engine, lambda sealed: progress.count("Entries", sealed, max(sealed, waiting)))


def last_seal(engine: Engine) -> str | None:
    """Checked, if this process trusts any key."""
    with engine.database.connect() as connection:
        last = seals.last(connection)
    if last and engine.keyring.trusted:
        try:
            read_token(last.token, engine.keyring.trusted, SEAL)
        except BadToken as fault:
            raise SetupError(f"The last seal is refused: {fault}. Run `orchestrator audit verify`.") from None
    return last.token if last else None
