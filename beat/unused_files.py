"""Duty: remove the files that no run took, and uploads that were never finished."""

from orchestrator.engine.engine import Engine
from orchestrator.store.files import contents

# Each may be 25 MiB, and SQLite lets nobody else write meanwhile.
_FILES_AT_ONCE = 10


def remove(engine: Engine) -> int:
    now = engine.now()
    with engine.database.connect() as connection:
        if not contents.lock_expired(connection, now, 1):  # Most ticks end here, without a transaction.
            return 0
    with engine.database.transaction() as connection:
        expired = contents.lock_expired(connection, now, _FILES_AT_ONCE)
        contents.remove(connection, expired)
    return len(expired)
