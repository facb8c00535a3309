"""Finds out whether the database can still grow. One on a full disk goes on answering reads."""

import shutil
from pathlib import Path

from sqlalchemy import exc

from orchestrator.store.database import Database
from orchestrator_client.errors import Unavailable

_LEAST_FREE_BYTES = 4 * 2**20
# A table of its own, since ours may have free pages left. It is about 2 MiB, and ends with the transaction.
_PROBE = "CREATE TEMPORARY TABLE probe ON COMMIT DROP AS SELECT repeat('x', 1000) FROM generate_series(1, 2000)"
_NOT_PERMITTED = "42501"


def why_unwritable(database: Database) -> str | None:
    if database.is_sqlite:
        free = shutil.disk_usage(Path(database.url.database or "").resolve().parent).free
        return f"its disk has only {free:,} bytes free" if free < _LEAST_FREE_BYTES else None
    with database.connect() as connection:
        try:
            connection.exec_driver_sql(_PROBE)
        except exc.DBAPIError as error:
            if error.connection_invalidated:
                raise Unavailable("The database closed the connection during a write.") from None
            # A role may be barred from temporary tables, which says nothing of the disk.
            if getattr(error.orig, "sqlstate", None) != _NOT_PERMITTED:
                return str(error.orig).partition("\n")[0]
    return None
