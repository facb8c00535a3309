"""Duty: start the runs of schedules that are due."""

import logging
import time

from orchestrator.engine.commands import schedules as commands
from orchestrator.engine.engine import Engine
from orchestrator.store import lock_waits
from orchestrator.store.composition import schedules
from orchestrator_client.errors import Unavailable

log = logging.getLogger(__name__)

_AT_ONCE = 500
_LONGEST_PASS_SECONDS = 30
_LOCK_WAIT_SECONDS = 0.25
_RETRY_BROKEN_SECONDS = 30


def start_runs(engine: Engine) -> int:
    """Returns how many schedules it served. Each is locked meanwhile, so several passes at once serve it once."""
    total, began, until = 0, engine.now(), time.monotonic() + _LONGEST_PASS_SECONDS
    while True:
        with engine.database.connect() as connection:
            due = schedules.due(connection, engine.now(), _AT_ONCE)
        served = sum(_serve_isolated(engine, workflow_id, name, began) for workflow_id, name in due)
        total += served
        # Times that were due when the pass began are not left for the next, which would treat them as missed.
        if not served or (time.monotonic() > until and not _any_due(engine, began)):
            return total


def _any_due(engine: Engine, at: float) -> bool:
    with engine.database.connect() as connection:
        return bool(schedules.due(connection, at, 1))


def _serve_isolated(engine: Engine, workflow_id: str, name: str, noticed_at: float) -> bool:
    """Raises only if the whole database is unavailable."""
    try:
        with lock_waits.at_most(_LOCK_WAIT_SECONDS):
            return commands.start_due(engine, workflow_id, name, noticed_at)
    except lock_waits.Locked:
        pass
    except Unavailable:
        engine.database.ping()
    except Exception as error:
        log.exception("The schedule '%s' of '%s' could not start a run; other schedules go on", name, workflow_id)
        cause = f"Unexpected {type(error).__name__}; see the log of `orchestrator beat`"
        commands.postpone(engine, workflow_id, name, cause, _RETRY_BROKEN_SECONDS)
    return False
