"""What a worker does when it receives a gated task."""

import inspect
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from celery import current_task, signals, states
from celery.exceptions import Ignore, WorkerLostError

from orchestrator_client.answers import Rejected
from orchestrator_client.asking.gated_function import GatedFunction
from orchestrator_client.celery_tasks import messages, resender
from orchestrator_client.celery_tasks.lease import Lease
from orchestrator_client.celery_tasks.protocol import TaskClaim
from orchestrator_client.client import Client
from orchestrator_client.errors import (
    Conflict,
    EvaluationError,
    InvalidRequest,
    NotFound,
    OrchestratorError,
    TooLarge,
)
from orchestrator_client.values import JsonObject

log = logging.getLogger("orchestrator")

_OUTAGE_RETRY_SECONDS = 5
# A retry with no countdown can arrive before the worker that sent it has reported.
_BUSY_TRIES, _BUSY_SECONDS = 20, 0.1
# These refuse the task itself. After any other error, such as an outage or a bad key, the task is kept.
_FINAL_REFUSALS = (Conflict, InvalidRequest, NotFound, TooLarge)


class GatedTask:
    def __init__(self, gated: GatedFunction, client: Callable[[], Client], wrapper: Callable[..., Any]) -> None:
        self._gated, self.client = gated, client
        # `functools.wraps` copies this to the wrappers that Celery and other decorators add.
        vars(wrapper)["_gated_task"] = self

    def being_executed(self) -> Any:
        """The task, if a worker is running this function as one. A call from inside any task is a plain call."""
        task = current_task._get_current_object()  # type: ignore[attr-defined]
        if task is None or _gate_of(task) is not self:
            return None
        request = task.request
        if request.called_directly or request.is_eager or request.get("_entered_gate"):
            return None
        request._entered_gate = True
        return task

    def check(self) -> None:
        if hidden := set(self._gated.options.hide) - {"self"}:
            raise InvalidRequest(
                f"{self._gated.name} is a Celery task, whose arguments are stored while it waits, so it cannot hide "
                f"'{min(hidden)}'. Read secrets inside the task."
            )

    def execute(self, task: Any, call: inspect.BoundArguments) -> Any:
        try:
            self._pass_gate(task, call)
        except (Rejected, OrchestratorError, EvaluationError, WorkerLostError):
            # Trying again cannot help. With this set, the `retry()` of `autoretry_for` raises the error as it is.
            task.request.called_directly = True
            raise
        return self._gated.function(*call.args, **call.kwargs)

    def _pass_gate(self, task: Any, call: inspect.BoundArguments) -> None:
        """Returns only if the function may run, having put the approved values into the call."""
        self.check()
        gated, request = self._gated, task.request
        needed, resent = gated.needs_approval(call.arguments), messages.resent_run(request)
        if not needed and not resent:
            return
        proposal = gated.proposal(call.arguments, [name for name, each in call.arguments.items() if each is task])
        holder = uuid.uuid4().hex
        about = {"name": task.name, "task_id": request.id, "retries": request.retries, "resent_run": resent}
        said = {"holder": holder, "needs_approval": needed, "max_recoveries": gated.options.max_recoveries}
        parked = {"message": messages.dump(task), "expires_at": messages.timestamp(request.expires)}
        claim = self._claim(task, about | said | parked | {"request": gated.request(proposal)})
        if claim.verdict == "unasked" and not needed:
            return
        if claim.answer is None:
            log.info("Task %s[%s] is %s, under run %s", task.name, request.id, claim.verdict, claim.run_id)
            raise Ignore
        request._lease = Lease(self.client(), claim.answer.run_id, holder, claim.lease_seconds)
        if claim.recoveries and _has_final_result(task):
            log.warning("Task %s[%s] had ended before its worker died, and does not run again", task.name, request.id)
            raise Ignore
        if claim.verdict in ("revoked", "expired"):
            _mark_revoked(task, claim.verdict)
        if not claim.answer:
            raise Rejected.of(task.name, claim.answer, claim.error)
        if claim.verdict != "answered":
            raise WorkerLostError(
                f"{task.name} was approved, but its worker died. It may have run in part or in full, and is not "
                f"started again, as max_recoveries is {gated.options.max_recoveries}."
            )
        gated.approve(call, proposal, claim.answer)

    def _claim(self, task: Any, body: JsonObject) -> TaskClaim:
        try:
            for _ in range(_BUSY_TRIES):
                found = self.client().request("POST", "/api/tasks/claim", body, idempotency_key=body["holder"])
                if (claim := TaskClaim.model_validate(found)).verdict != "busy":
                    return claim
                time.sleep(_BUSY_SECONDS)
            cause = "its previous try has not ended"
        except _FINAL_REFUSALS:
            raise
        except OrchestratorError as error:
            cause = error.message
        log.warning("Task %s[%s] has not run, and is put back in its queue: %s", task.name, task.request.id, cause)
        task.signature_from_request(countdown=_OUTAGE_RETRY_SECONDS).apply_async()
        raise Ignore


def _gate_of(task: Any) -> GatedTask | None:
    return getattr(task.run, "_gated_task", None)


def _has_final_result(task: Any) -> bool:
    """Whether the worker that fell silent had got as far as storing one."""
    with suppress(Exception):  # The app may have no result backend.
        stored = task.backend.get_task_meta(task.request.id, cache=False)
        return stored["status"] in states.READY_STATES and not isinstance(stored["result"], WorkerLostError)
    return False


def _mark_revoked(task: Any, reason: str) -> NoReturn:
    """As Celery does when it discards a revoked or expired message."""
    request, said = task.request, {"terminated": False, "signum": None, "expired": reason == "expired"}
    store = not task.ignore_result or task.store_errors_even_if_ignored
    task.backend.mark_as_revoked(request.id, reason, request=request, store_result=store)
    if task.app.conf.worker_send_task_events:
        task.send_event("task-revoked", **said)
    signals.task_revoked.send(sender=task, request=request, **said)
    raise Ignore


@signals.task_postrun.connect(weak=False)
def _after_task(task: Any, state: str | None, retval: Any, **_: Any) -> None:
    request = task.request
    if isinstance(retval, Ignore) and request.get("_entered_gate"):
        # The traceback is in a cycle with Celery's 200 KB copy of it, which only a full garbage collection would free.
        retval.__traceback__ = None
    if lease := request.get("_lease"):
        lease.end(request, state, retval)
    elif state == states.FAILURE and messages.resent_run(request) and (gate := _gate_of(task)):
        # It failed before it was claimed, and so the server would go on sending it.
        with suppress(OrchestratorError):
            gate.client().request("POST", "/api/tasks/revoke", {"task_ids": [request.id], "recorded": True})


@signals.worker_ready.connect(weak=False)
def _start_resending(sender: Any, **_: Any) -> None:
    by_client: dict[Client, dict[str, Any]] = {}
    for name, task in sender.app.tasks.items():
        if gate := _gate_of(task):
            try:
                gate.check()
                by_client.setdefault(gate.client(), {})[name] = task
            except OrchestratorError as error:
                log.error("Task %s cannot run: %s", name, error)
    for client, tasks in by_client.items():
        resender.Resender(client, tasks).start()
