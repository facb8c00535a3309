"""Duty: apply the timers that are due. Deadlines, reminders, retries, delays and timeouts are all rows."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from orchestrator.core.gates import ladder
from orchestrator.core.turn import Turn
from orchestrator.engine.engine import Command, Engine
from orchestrator.store import lock_waits
from orchestrator.store.runs import queue

from .run_isolation import LOCK_WAIT_SECONDS, RunIsolation

log = logging.getLogger(__name__)

_BATCH = 500
# A pass goes on while there is more, but ends in time to report that beat is making progress.
_LONGEST_PASS_SECONDS = 10
# Each is a parameter of the next query.
_MOST_SKIPPED = 20_000
# When many runs are due, this many share a commit. Each stays locked until the last is decided.
_GROUP = 50
# One decides while the other waits for the database.
_THREADS = 2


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
    def command(turn: Turn) -> int:
        return ladder.fire_due(turn, due[turn.run.id])

    run_ids, fired = list(due), dict[str, int]()
    if len(due) >= _GROUP and not engine.database.is_sqlite:
        groups = [run_ids[start : start + _GROUP] for start in range(0, len(run_ids), _GROUP)]
        shares = [groups[first::_THREADS] for first in range(_THREADS)]
        with ThreadPoolExecutor(_THREADS, thread_name_prefix="timers") as threads:
            for results in threads.map(partial(_fire_in_groups, engine, command), shares):
                fired |= results
    for run_id in run_ids:
        if run_id not in fired:
            with isolation.of(run_id):
                fired[run_id] = engine.change(run_id, command)[0]
    return sum(fired.values())


def _fire_in_groups(engine: Engine, command: Command[int], groups: list[list[str]]) -> dict[str, int]:
    """Stops at the first group that fails."""
    fired: dict[str, int] = {}
    try:
        with lock_waits.at_most(LOCK_WAIT_SECONDS):
            for run_ids in groups:
                fired |= engine.change_together(run_ids, command)
    except Exception as error:
        log.debug("Timers are applied run by run, which will name the run at fault: %s", error)
    return fired
