"""Runs a claimed batch of steps, one after another, for as long as they are quick."""

import threading
from collections import deque
from collections.abc import Callable

from orchestrator.engine.commands.steps import Claim, Outcome

# After this long, what is done is recorded and the rest goes back to the queue, for other workers to share.
BATCH_SECONDS = 0.1

# Takes the outcomes so far, and the steps that will not be begun.
Settle = Callable[[list[tuple[Claim, Outcome]], list[Claim]], None]


def run_batch(claims: list[Claim], run_tool: Callable[[Claim], Outcome], settle: Settle) -> None:
    """Each claim is given to `settle` once. A timer calls it too, so that no step waits behind a slow tool."""
    waiting, lock = deque(claims), threading.Lock()
    done: list[tuple[Claim, Outcome]] = []

    def take_next() -> Claim | None:
        with lock:
            return waiting.popleft() if waiting else None

    def wind_up() -> None:
        with lock:
            outcomes, not_begun = list(done), list(waiting)
            done.clear()
            waiting.clear()
        if outcomes or not_begun:
            settle(outcomes, not_begun)

    claim = take_next()
    timer = threading.Timer(BATCH_SECONDS, wind_up)
    timer.start()
    try:
        while claim:
            outcome = run_tool(claim)
            with lock:
                done.append((claim, outcome))
            # A failure may end the run, and then no further step should begin.
            claim = take_next() if outcome.error is None else None
    finally:
        timer.cancel()
        timer.join()
        wind_up()
