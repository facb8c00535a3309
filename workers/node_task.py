"""The Celery task behind every work node: claim it, run it, and let its outcome advance the run."""

import logging
import mmap
import threading
import time
import uuid
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

from celery import Celery

from orchestrator.beat import lost_work
from orchestrator.broker.celery_broker import BATCH_HEADER, FIRST_CLAIM_HEADER, HANDOFF_SECONDS, MARKER_TASK, NODE_TASK
from orchestrator.definition.model.nodes import CeleryTaskConfig
from orchestrator.engine.commands import step_batches, steps
from orchestrator.engine.commands.steps import Claim, Finished, Handoff, Outcome
from orchestrator.engine.engine import Engine
from orchestrator.engine.wiring import celery_broker
from orchestrator.store import lock_waits
from orchestrator_client.errors import Unavailable

from . import celery_tasks
from .attempts import run_attempt
from .batch_runner import run_batch
from .database_retry import retry_during_outage
from .task_events import StepEvents

log = logging.getLogger("orchestrator.workers")

Claimed = TypeVar("Claimed")

_CLAIM_WAIT_SECONDS = 2
_TOO_LATE = "The attempt was over already: it had timed out, been recovered or withdrawn, or had its outcome stored"


class StepFailed(Exception):
    """Raised once the failure is recorded, so that Flower shows the task as failed too."""


class NodeRunner:
    def __init__(self, engine: Engine, run_tool: Callable[[Claim], Outcome] = run_attempt) -> None:
        self.engine, self._run_tool = engine, run_tool
        # The queues whose steps this worker may take on without a message. Empty if hand-off is off.
        self.handoff_queues: Collection[str] = ()
        self.stopping = threading.Event()
        # One byte that the pool's processes share with their parent, which alone hears of a shutdown.
        self._handoff_ended = mmap.mmap(-1, 1)

    def end_handoff(self) -> None:
        self._handoff_ended[0] = 1

    def register(self, app: Celery) -> None:
        @app.task(name=NODE_TASK, bind=True, shared=False, throws=(StepFailed,))
        def run_node(task: Any, activation_id: str) -> str:
            return self.run(activation_id, task.request)

        @app.task(name=MARKER_TASK, shared=False, send_events=False)
        def marker(queue: str, sent_before: float) -> None:
            retry_during_outage(lambda: lost_work.resend(self.engine, queue, sent_before))

        celery_tasks.register(app, self.engine)

    def run(self, activation_id: str, request: Any) -> str:
        """The worker renews the lease under the id of this task's `request`."""
        if self.stopping.is_set():
            return "left for another worker"
        events = StepEvents(celery_broker(self.engine), request.hostname, request.id)
        try:
            if batch := request.get(BATCH_HEADER):
                own = self._run_batch(batch, request.id, events)
            else:
                own = self._run_chain(activation_id, request.get(FIRST_CLAIM_HEADER), request.id, events)
        finally:
            events.send()
        if own and own.error is not None:
            raise StepFailed(own.error)
        return "success" if own else "nothing to do"

    def _run_chain(self, activation_id: str, timeout: str | None, holder: str, events: StepEvents) -> Finished | None:
        """Runs the step, and the successors that are handed to it. Returns how the step itself ended."""
        until = time.monotonic() + HANDOFF_SECONDS
        expected = None if timeout is None else steps.FirstClaim(float(timeout) or None)
        claiming = partial(steps.claim, self.engine, activation_id, holder, uuid.uuid4().hex, expected)
        claim = _unless_locked(claiming, activation_id)
        if claim is None:
            return None
        own = finished = self._attempt(claim, holder, until)
        while claim := finished.successor:
            events.began(claim)
            finished = self._attempt(claim, holder, until)
            events.ended(claim, finished.error)
        return own

    def _run_batch(self, activation_ids: list[str], holder: str, events: StepEvents) -> Finished | None:
        """Returns how the first step ended, which is the one that the Celery task is named after."""
        own_id, nonce = activation_ids[0], uuid.uuid4().hex
        ended: dict[str, Finished] = {}

        def run_tool(claim: Claim) -> Outcome:
            if claim.activation_id != own_id:
                events.began(claim)
            return self._run_tool(claim)

        def settle(done: list[tuple[Claim, Outcome]], not_begun: list[Claim]) -> None:
            results = retry_during_outage(lambda: step_batches.finish(self.engine, done, not_begun, nonce))
            for (claim, _), finished in zip(done, results, strict=True):
                ended[claim.activation_id] = _logged(claim, finished)
                events.ended(claim, ended[claim.activation_id].error)
            events.send()

        if claims := _unless_locked(partial(step_batches.claim, self.engine, activation_ids, holder, nonce), own_id):
            run_batch(claims, run_tool, settle)
        return ended.get(own_id)

    def _attempt(self, claim: Claim, holder: str, until: float) -> Finished:
        foreign = isinstance(claim.config, CeleryTaskConfig)
        outcome = celery_tasks.send(self.engine, claim) if foreign else self._run_tool(claim)
        if outcome is None:
            return Finished(recorded=True)
        winding_up = self.stopping.is_set() or self._handoff_ended[0]
        offering = self.handoff_queues and time.monotonic() < until and not winding_up
        nonce = uuid.uuid4().hex
        handoff = Handoff(holder, self.handoff_queues, claim.config.timeout_seconds, nonce) if offering else None
        return _logged(claim, retry_during_outage(lambda: steps.finish(self.engine, claim, outcome, handoff)))


def _unless_locked(claim: Callable[[], Claimed], activation_id: str) -> Claimed | None:
    """A step of a locked run is left to the sweep, which sends it again. Waiting for it would keep this slot."""
    try:
        with lock_waits.at_most(_CLAIM_WAIT_SECONDS):
            return claim()
    except lock_waits.Locked:
        log.warning("The run is locked, so its step is left for later", extra={"activation_id": activation_id})
        return None
    except Unavailable:
        return retry_during_outage(claim)  # That try may have been stored, so keep trying until the result is known.


def _logged(claim: Claim, finished: Finished) -> Finished:
    if not finished.recorded:
        finished = Finished(recorded=False, error=_TOO_LATE)
    result = f"failed: {finished.error}" if finished.error else "succeeded"
    log.info("Attempt %d %s", claim.attempt, result, extra={"run_id": claim.run_id, "node_id": claim.node_id})
    return finished
