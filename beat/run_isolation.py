"""Keeps a run that is locked, or that raises, from holding up the other runs in a duty's pass."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.engine.engine import Engine
from orchestrator.store import lock_waits
from orchestrator_client.errors import Unavailable

log = logging.getLogger(__name__)

# Long enough for one of our own commands to finish with the run.
LOCK_WAIT_SECONDS = 0.1
# After this many runs have been skipped, the pass no longer waits for locks at all.
_MOST_WAITS = 3
_MOST_LOGGED = 5


class RunIsolation:
    """One for each pass. A run in `skipped` is left for the next pass."""

    def __init__(self, engine: Engine, task: str) -> None:
        self._engine, self._task = engine, task
        self.skipped: set[str] = set()

    @contextmanager
    def of(self, run_id: str) -> Iterator[None]:
        """Raises only if the whole database is unavailable."""
        try:
            with lock_waits.at_most(LOCK_WAIT_SECONDS if len(self.skipped) < _MOST_WAITS else 0):
                yield
        except Exception as error:
            expected = isinstance(error, Unavailable)
            if expected and not isinstance(error, lock_waits.Locked):
                self._engine.database.ping()
            self.skipped.add(run_id)
            if len(self.skipped) <= _MOST_LOGGED:
                level = logging.WARNING if expected else logging.ERROR
                message = "%s failed for one run, and other runs go on: %s"
                log.log(level, message, self._task, error, exc_info=not expected, extra={"run_id": run_id})
