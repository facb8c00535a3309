"""Duty: apply the timers that are due. Deadlines, reminders, retries, delays and timeouts are all rows."""

import time
from functools import partial

from orchestrator.core.gates import ladder
from orchestrator.engine.engine import Engine
from orchestrator.store import queue

from .run_isolation import RunIsolation

_BATCH = 500
# A pass goes on while there is more, but ends in time to report that beat is making progress.
_LONGEST_PASS_SECONDS = 10
# Each is a parameter of the next query.
_MOST_SKIPPED = 20_000


def fire(engine: Engine) -> int:
    """Returns how many fired. Each fires under its run's revision, so several passes at once fire it once."""
    total, isolation = 0, RunIsolation(engine, "Applying timers")
    until = time.monotonic() + _LONGEST_PASS_SECONDS
    while len(isolation.skipped) < _MOST_SKIPPED:
        now, fired, skipped = engine.now(), 0, len(isolation.skipped)
        with engine.database.connect() as connection:
            due = queue.due(connection, now, _BATCH, isolation.skipped)
        for run_id, numbers in due.items():
            with isolation.of(run_id):
                fired += engine.change(run_id, partial(ladder.fire_due, work_numbers=numbers))[0]
        total += fired
        # The next pass would meet the same skipped runs first, so this one must get past them, however long it takes.
        if len(isolation.skipped) == skipped and (not fired or time.monotonic() > until):
            break
    return total
