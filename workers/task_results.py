"""Reads the callbacks of `celery_task` nodes, on a thread of the worker's main process.

A callback is the only report of its task's outcome. As an ordinary Celery task it could wait in a worker's memory
behind a slow step, and on Redis it would die with that worker.
"""

import json
import logging
import time

from kombu.utils import json as celery_json

from orchestrator.broker import envelopes
from orchestrator.broker.envelopes import Envelope
from orchestrator.broker.interface import RESULT_QUEUE
from orchestrator.engine.commands.steps import Attempt, Outcome
from orchestrator.engine.engine import Engine
from orchestrator.engine.wiring import celery_broker
from orchestrator.store import lock_waits
from orchestrator_client import values
from orchestrator_client.errors import Unavailable
from orchestrator_client.values import JsonObject

from . import celery_tasks, task_events
from .queue_reader import Fate, QueueReader

log = logging.getLogger("orchestrator.workers")

# After that, the results of other runs go first.
_LOCK_WAIT_SECONDS = 0.25
_LOG_EVERY_SECONDS = 30


class ResultReader(QueueReader):
    queue_name, contents = RESULT_QUEUE, "Task results"

    def __init__(self, engine: Engine, hostname: str) -> None:
        super().__init__(engine)
        self._hostname = hostname
        self._quiet_until = 0.0

    def store(self, envelope: Envelope) -> Fate:
        try:
            step, outcome = _read(envelope)
            attempt = Attempt(str(step["run_id"]), int(step["number"]), int(step["attempt"]), None)
            node_id = step["node_id"]
        except Exception as error:
            log.error("A message on %s is no task's result (%s), and was dropped", RESULT_QUEUE, type(error).__name__)
            return "remove"
        try:
            with lock_waits.at_most(_LOCK_WAIT_SECONDS):
                failure = celery_tasks.record(self.engine, attempt, node_id, outcome)
        except Exception as error:
            if not isinstance(error, lock_waits.Locked):
                self.engine.database.ping()  # Raises if the trouble is not this one run's.
                self.stopping.wait(_LOCK_WAIT_SECONDS)
            self._log_postponed(attempt, error)
            return "postpone"
        name = f"{step.get('workflow_id')}/{node_id}"
        task_events.show_ended(celery_broker(self.engine), self._hostname, name, attempt.activation_id, failure)
        return "remove"

    def _log_postponed(self, attempt: Attempt, error: Exception) -> None:
        """The message comes round several times a second, for as long as the trouble lasts."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_EVERY_SECONDS
            trace, ids = not isinstance(error, Unavailable), {"run_id": attempt.run_id}
            log.warning("A task's result goes back on its queue: %s", error, exc_info=trace, extra=ids)


def _read(envelope: Envelope) -> tuple[JsonObject, Outcome]:
    """The step is read as plain JSON, so that it can be failed if Celery's decoder refuses the result."""
    body, task = envelopes.task_body(envelope)
    task, [argument], kwargs = envelopes.task_call(json.loads(body), task)
    if task == celery_tasks.FAILED_TASK:
        return kwargs["step"], celery_tasks.failure_of(argument)
    if task != celery_tasks.SUCCEEDED_TASK:
        raise LookupError(task)
    try:
        _, [result], _ = envelopes.task_call(celery_json.loads(body), task)
    except Exception as error:
        cause = values.storable(f"The task's result cannot be decoded: {error!r}"[:500])
        return kwargs["step"], Outcome(error=cause, permanent=True)
    return kwargs["step"], celery_tasks.outcome_of(result)
