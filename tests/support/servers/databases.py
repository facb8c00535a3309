"""One database of each kind for all the tests of a process, emptied before each test."""

from contextlib import ExitStack

from sqlalchemy import event

from orchestrator.store.tables import metadata
from support.engines import migrated_database

# No test cuts the power, so none needs to wait for the disk.
_DO_NOT_WAIT = {"sqlite": "PRAGMA synchronous = OFF", "postgresql": "SET synchronous_commit = off"}


class SharedDatabases(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self._directory, self._by_kind = directory, {}

    def emptied(self, kind):
        if kind not in self._by_kind:
            self._by_kind[kind] = self._create(kind)
        database = self._by_kind[kind]
        with database.transaction() as connection:
            deletes = [f'DELETE FROM "{name}"' for name in metadata.tables]
            for statement in deletes if database.is_sqlite else [";".join(deletes)]:
                connection.connection.driver_connection.execute(statement)
        return database

    def _create(self, kind):
        database = self.enter_context(migrated_database(kind, self._directory))
        database.close()
        event.listen(database.pool, "connect", lambda connection, _: connection.execute(_DO_NOT_WAIT[kind]))
        return database
