"""Duty: apply the timers that are due. Deadlines, reminders, retries, delays and timeouts are all rows."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from orchestrator.core.gates import ladder
from orchestrator.engine.engine import Engine
from orchestrator.store.runs import queue

from .run_isolation import RunIsolation

_BATCH = 500
# A pass goes on while there is more, but ends in time to report that beat is making progress.
_LONGEST_PASS_SECONDS = 10
# Each is a parameter of the next query.
_MOST_SKIPPED = 20_000
# With this many runs due, a few threads share them, so that one decides while another waits for its commit.
_MANY_RUNS, _THREADS = 100, 3


def fire(engine: Engine) -> int:
    """Returns how many fired. Each fires under its run's revision, so several passes at once fire it once."""
    total, isolation = 0, RunIsolation(engine, "Applying timers")
    until = time.monotonic() + _LONGEST_PASS_SECONDS
    while len(isolation.skipped) < _MOST_SKIPPED:
        now, skipped = engine.now(), len(isolation.skipped)
        with engine.database.connect() as connection:
            due = queue.due(connection, now, _BATCH, isolation.skipped)
        total += (fired := _fire_in_runs(engine, isolation, due))
        # The next pass would meet the same skipped runs first, so this one must get past them, however long it takes.
        if len(isolation.skipped) == skipped and (not fired or time.monotonic() > until):
            break
    return total


def _fire_in_runs(engine: Engine, isolation: RunIsolation, due: dict[str, list[int]]) -> int:
    def fire_in(run_id: str) -> int:
        with isolation.of(run_id):
            return engine.change(run_id, partial(ladder.fire_due, work_numbers=due[run_id]))[0]
        return 0

    if len(due) < _MANY_RUNS or engine.database.is_sqlite:  # SQLite has one writer at a time.
        return sum(map(fire_in, due))
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="timers") as threads:
        return sum(threads.map(fire_in, due))
