"""Duty: apply the timers that are due. Deadlines, reminders, retries, delays and timeouts are all rows."""

import logging
from functools import partial

from orchestrator.core.gates import ladder
from orchestrator.engine.engine import Engine
from orchestrator.store import queue
from orchestrator_client.errors import Unavailable

log = logging.getLogger(__name__)

_BATCH = 500
# A pass goes on while there is more, but not for ever.
_MOST_BATCHES = 100


def fire(engine: Engine) -> int:
    """Returns how many fired. Each fires under its run's revision, so several passes at once fire it once."""
    total = 0
    broken: set[str] = set()
    for _ in range(_MOST_BATCHES):
        now = engine.now()
        with engine.database.connect() as connection:
            due = queue.due(connection, now, _BATCH + len(broken))
        fired = 0
        for run_id, numbers in due.items():
            try:
                fired += (
                    0 if run_id in broken else engine.change(run_id, partial(ladder.fire_due, work_numbers=numbers))[0]
                )
            except Unavailable:
                raise
            except Exception:
                log.exception("A timer could not be applied; other runs go on", extra={"run_id": run_id})
                broken.add(run_id)
        total += fired
        if not fired:
            break
    return total
