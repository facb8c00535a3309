"""The Celery task behind every work node: claim it, run it, and let its outcome advance the run."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from celery import Celery

from orchestrator.beat import lost_work
from orchestrator.broker.celery_broker import HANDOFF_SECONDS, MARKER_TASK, NODE_TASK
from orchestrator.definition.model.nodes import CeleryTaskConfig
from orchestrator.engine.commands import steps
from orchestrator.engine.commands.steps import Claim, Finished, Handoff, Outcome
from orchestrator.engine.engine import Engine
from orchestrator.engine.wiring import celery_broker
from orchestrator.store import lock_waits
from orchestrator_client.errors import Unavailable

from . import celery_tasks, task_events
from .attempts import run_attempt
from .database_retry import patiently

log = logging.getLogger("orchestrator.workers")

_CLAIM_WAIT_SECONDS = 2
_TOO_LATE = "The attempt was over already: it had timed out, been recovered or withdrawn, or had its outcome stored"


class StepFailed(Exception):
    """Raised once the failure is recorded, so that Flower shows the task as failed too."""


class NodeRunner:
    def __init__(self, engine: Engine, run_tool: Callable[[Claim], Outcome] = run_attempt) -> None:
        self.engine, self._run_tool = engine, run_tool
        # The queues whose steps this worker may take on without a message. Empty unless hand-off is on.
        self.handoff_queues: Collection[str] = ()
        self.stopping = threading.Event()

    def register(self, app: Celery) -> None:
        @app.task(name=NODE_TASK, bind=True, shared=False, throws=(StepFailed,))
        def run_node(task: Any, activation_id: str) -> str:
            return self.run(activation_id, task.request)

        @app.task(name=MARKER_TASK, shared=False, send_events=False)
        def marker(queue: str, sent_before: float) -> None:
            patiently(lambda: lost_work.resend(self.engine, queue, sent_before))

        celery_tasks.register(app, self.engine)

    def run(self, activation_id: str, request: Any) -> str:
        """The worker renews the lease under the id of this task's `request`."""
        if self.stopping.is_set():
            return "left for another worker"
        until = time.monotonic() + HANDOFF_SECONDS
        claim = self._claim(activation_id, request.id)
        if claim is None:
            return "nothing to do"
        first = finished = self._attempt(claim, request.id, until)
        while claim := finished.successor:
            attempt = partial(self._attempt, claim, request.id, until)
            finished = task_events.shown(celery_broker(self.engine), request, claim, attempt)
        if first.error is not None:
            raise StepFailed(first.error)
        return "success"

    def _claim(self, activation_id: str, holder: str) -> Claim | None:
        """A step of a locked run is left to the sweep, which sends it again. Waiting for it would keep this slot."""
        claim = partial(steps.claim, self.engine, activation_id, holder, uuid.uuid4().hex)
        try:
            with lock_waits.at_most(_CLAIM_WAIT_SECONDS):
                return claim()
        except lock_waits.Locked:
            log.warning("The run is locked, so its step is left for later", extra={"activation_id": activation_id})
            return None
        except Unavailable:
            return patiently(claim)  # That try may have been stored, so from here on we must find out.

    def _attempt(self, claim: Claim, holder: str, until: float) -> Finished:
        foreign = isinstance(claim.config, CeleryTaskConfig)
        outcome = celery_tasks.send(self.engine, claim) if foreign else self._run_tool(claim)
        if outcome is None:
            return Finished(recorded=True)
        offering = self.handoff_queues and time.monotonic() < until and not self.stopping.is_set()
        nonce = uuid.uuid4().hex
        handoff = Handoff(holder, self.handoff_queues, claim.config.timeout_seconds, nonce) if offering else None
        finished = patiently(lambda: steps.finish(self.engine, claim, outcome, handoff))
        if not finished.recorded:
            finished = Finished(recorded=False, error=_TOO_LATE)
        where = {"run_id": claim.run_id, "node_id": claim.node_id}
        log.info(
            "Attempt %d %s", claim.attempt, f"failed: {finished.error}" if finished.error else "succeeded", extra=where
        )
        return finished
