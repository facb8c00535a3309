"""Each process of a fleet notes in the database that it is making progress, and `doctor --alive` reads the notes.

A note goes through the process's own connections, so one that has lost the database cannot seem alive.
"""

import socket
import time

from orchestrator.engine.engine import Engine
from orchestrator.store.monitoring import gauges

_PREFIX = "progress:"
_NOTE_EVERY_SECONDS = 5
# Longer than it takes to notice a silent connection and replace it.
_ALLOWED_SILENCE_SECONDS = 30
# Containers get a new host name at each start, so old notes are removed.
_KEPT_SECONDS = 86_400


class Progress:
    """Records the progress of one loop in a process, which runs about every `interval` seconds."""

    def __init__(self, engine: Engine, part: str, interval: float) -> None:
        self._engine, self._name, self._interval = engine, _name(part), interval
        self._noted_at: float | None = None

    def note(self) -> None:
        if self._noted_at is not None and time.monotonic() - self._noted_at < _NOTE_EVERY_SECONDS:
            return
        now = self._engine.now()
        with self._engine.database.connect() as connection:
            if self._noted_at is None:
                gauges.remove_below(connection, _PREFIX, now - _KEPT_SECONDS)
            gauges.write(connection, self._name, now + self._interval + _ALLOWED_SILENCE_SECONDS)
        self._noted_at = time.monotonic()


def is_progressing(engine: Engine, part: str) -> bool | None:
    """For that part on this host. None if it has never noted any progress here."""
    now = engine.now()
    with engine.database.connect() as connection:
        expected_by = gauges.read(connection, _name(part))
    return None if expected_by is None else now <= expected_by


def _name(part: str) -> str:
    return f"{_PREFIX}{part}@{socket.gethostname()}"
