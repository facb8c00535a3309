"""Runs each attempt on a thread of its own, for `dev`, which has no pool process to kill.

A thread cannot be stopped. One whose tool hangs past its timeout is left behind, so that its slot is free again.
"""

import logging
import threading
from collections import Counter
from concurrent.futures import Future, wait

from orchestrator.engine.commands.steps import Claim, Outcome

from .attempts import run_attempt

log = logging.getLogger("orchestrator.workers")

# Per tool, so that one which always hangs cannot use up the threads that the others need.
MOST_LEFT_BEHIND = 100


class AttemptThreads:
    def __init__(self) -> None:
        self._left_behind: Counter[str] = Counter()
        self._lock = threading.Lock()

    def run(self, claim: Claim) -> Outcome:
        tool, timeout = getattr(claim.config, "tool_name", "agent"), claim.config.timeout_seconds
        if (hanging := self._left_behind[tool]) >= MOST_LEFT_BEHIND:
            error = f"The tool '{tool}' was not called, since {hanging} earlier calls timed out and still hang"
            return Outcome(error=f"{error}. Restart `orchestrator dev` to end them.")
        outcome: Future[Outcome] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(run_attempt(claim))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, name=claim.activation_id, daemon=True).start()
        if wait([outcome], timeout and min(timeout, threading.TIMEOUT_MAX)).done:
            return outcome.result()
        self._count(tool, 1)
        outcome.add_done_callback(lambda _: self._count(tool, -1))
        message = "The tool '%s' is still running after its timeout. `dev` cannot stop it, and will ignore its result."
        log.warning(message, tool, extra={"run_id": claim.run_id, "node_id": claim.node_id})
        return Outcome(error=f"Timed out after {timeout:g} seconds")

    def _count(self, tool: str, change: int) -> None:
        with self._lock:
            self._left_behind[tool] += change
