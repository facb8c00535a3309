"""`celery_task` nodes: tasks of the user's own Celery app, whose callbacks advance the run.

Its workers have none of our code and hold no lease, so an attempt is sent again only if it is certain to be unsent.
"""

import logging
import uuid
from typing import Any

from celery import Celery
from redis.exceptions import OutOfMemoryError

from orchestrator.broker.celery_broker import CeleryBroker
from orchestrator.broker.interface import RESULT_QUEUE
from orchestrator.core.run import Trail, Work
from orchestrator.core.step_errors import after_work
from orchestrator.definition.model.nodes import CeleryTaskConfig
from orchestrator.engine import wiring
from orchestrator.engine.commands import steps
from orchestrator.engine.commands.steps import Attempt, Claim, Outcome
from orchestrator.engine.engine import Engine
from orchestrator_client import conversion, limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

from .database_retry import retry_during_outage

log = logging.getLogger("orchestrator.workers")

SUCCEEDED_TASK = "orchestrator.task_succeeded"
FAILED_TASK = "orchestrator.task_failed"

_CONFIRM_SECONDS = 10
# The user's app sends the callbacks, so these must outrank whatever it has set.
_CALLBACK_OPTIONS = {
    # Straight to our queue, which that app may not know, and might declare with arguments of its own.
    "exchange": "",
    "routing_key": RESULT_QUEUE,
    "declare": [],
    # For any other type, Celery would put its own default queue in the place of the above.
    "exchange_type": "topic",
    "serializer": "json",
    "ignore_result": True,
    "delivery_mode": 2,
    "priority": 0,
}


class TaskFailed(Exception):
    """Raised once the failure is recorded, so that Flower shows the step as failed too."""


def register(app: Celery, engine: Engine) -> None:
    """For tasks that release 0.1.0 sent, whose callbacks come to the queue of steps and not to that of results."""
    options: dict[str, Any] = {"shared": False, "acks_late": True, "throws": (TaskFailed,)}

    @app.task(name=SUCCEEDED_TASK, **options)
    def succeeded(result: Json, step: JsonObject) -> str:
        return _finish(engine, step, outcome_of(result))

    @app.task(name=FAILED_TASK, **options)
    def failed(task_id: str, step: JsonObject) -> str:
        return _finish(engine, step, failure_of(task_id))


def send(engine: Engine, claim: Claim) -> Outcome | None:
    """Returns an outcome only if the attempt is over already."""
    broker, config = wiring.celery_broker(engine), claim.config
    assert isinstance(config, CeleryTaskConfig)
    if broker.embedded:
        return Outcome(
            error="A celery_task needs a fleet: `orchestrator dev` has no broker that your own workers can reach",
            permanent=True,
        )
    try:
        call = templates.fill(config.template, claim.inserts)
    except EvaluationError as error:
        return Outcome(error=str(error), permanent=True)
    if _has_tag(call):
        cause = "An argument holds an object with just the keys __type__ and __value__, which Celery would not pass on"
        return Outcome(error=f"{cause} as it is. Rename one of them.", permanent=True)
    task_id = str(uuid.uuid4())
    for last_try in (False, True):  # A connection from the pool may have died while it was idle.
        sending = False
        try:
            with broker.producer() as producer:
                _try_out(broker, producer, config.queue)
                sending = True
                _publish(broker.app, producer, claim, config, task_id, call)
            break
        except Exception as error:
            if sending and not isinstance(error, OutOfMemoryError):  # A full Redis has refused it for certain.
                cause = f"The broker did not confirm the Celery task {task_id} ({type(error).__name__})"
                return Outcome(error=f"{cause}, so it may or may not run")
            if last_try:
                return _not_sent(engine, claim, error)
    retry_during_outage(lambda: steps.note_sent(engine, claim))
    log.info("Attempt %d was sent as the Celery task %s", claim.attempt, task_id, extra=_ids(claim))
    return None


def _has_tag(value: Json) -> bool:
    """kombu reads such an object as a date or the like, or drops the whole message and calls nobody back."""
    if isinstance(value, dict):
        return value.keys() == {"__type__", "__value__"} or any(map(_has_tag, value.values()))
    return isinstance(value, list) and any(map(_has_tag, value))


def _try_out(broker: CeleryBroker, producer: Any, queue: str) -> None:
    """A failure here still means for certain that nothing was sent."""
    if producer.connection.transport.driver_type == "redis":
        producer.channel.client.ping()
    else:
        broker.ensure_queue(producer, queue)
        broker.ensure_queue(producer, RESULT_QUEUE)


def _not_sent(engine: Engine, claim: Claim, error: Exception) -> Outcome | None:
    if getattr(error, "reply_code", None) in (403, 406):
        return Outcome(error=values.storable(f"The broker refuses the queue '{claim.config.queue}': {error}"))
    # As with a lost worker, the step is queued again and spends no retry.
    log.warning("The broker is not available (%s). The step is queued again.", type(error).__name__, extra=_ids(claim))
    unsent = Work(claim.number, claim.node_id, Trail(), "sent", attempts=claim.attempt)
    retry_during_outage(lambda: steps.recover(engine, claim.run_id, unsent))
    return None


def _publish(app: Any, producer: Any, claim: Claim, config: CeleryTaskConfig, task_id: str, call: JsonObject) -> None:
    step = {"run_id": claim.run_id, "number": claim.number, "attempt": claim.attempt, "node_id": claim.node_id}
    step["workflow_id"] = claim.workflow_id
    # Flower shows these in the place of the users' data.
    shown = {"argsrepr": repr([claim.activation_id]), "kwargsrepr": "{}"}
    options = _CALLBACK_OPTIONS | shown
    succeeded, failed = (
        [{"task": task, "args": [], "kwargs": {"step": step}, "options": options}]
        for task in (SUCCEEDED_TASK, FAILED_TASK)
    )
    message = app.amqp.as_task_v2(
        task_id, config.task, call["args"], call["kwargs"], callbacks=succeeded, errbacks=failed, **shown
    )
    del message.headers["ignore_result"]  # The task's own settings decide this.
    producer.publish(
        message.body,
        routing_key=config.queue,
        headers=message.headers | claim.trace_headers,
        serializer="json",
        delivery_mode=2,
        confirm_timeout=_CONFIRM_SECONDS,
        **message.properties,
    )


def failure_of(task_id: object) -> Outcome:
    return Outcome(error=values.storable(f"The Celery task {task_id} failed. Its worker's log says why."))


def outcome_of(result: object) -> Outcome:
    try:
        result = conversion.to_json(result)
    except values.NotJson as fault:
        return Outcome(error=after_work(values.storable(f"The task's result is not JSON: {fault}")), permanent=True)
    if values.size(result) > limits.STATE_BYTES:
        error = f"The task's result is larger than the state's limit of {limits.STATE_BYTES // limits.MIB} MiB"
        return Outcome(error=after_work(f"{error}. Store it elsewhere, and return where it is."), permanent=True)
    return Outcome(result)


def record(engine: Engine, attempt: Attempt, node_id: str, outcome: Outcome) -> str | None:
    """Returns the error to show for the attempt, if any."""
    finished = steps.finish(engine, attempt, outcome)
    error = finished.error if finished.recorded else "The outcome came too late: the attempt was over already"
    ids = {"run_id": attempt.run_id, "node_id": node_id}
    log.info("Attempt %d %s", attempt.attempt, f"failed: {error}" if error else "succeeded", extra=ids)
    return error


def _finish(engine: Engine, step: JsonObject, outcome: Outcome) -> str:
    attempt = Attempt(step["run_id"], step["number"], step["attempt"], None)
    if error := retry_during_outage(lambda: record(engine, attempt, step["node_id"], outcome)):
        raise TaskFailed(error)
    return "success"


def _ids(claim: Claim) -> JsonObject:
    return {"run_id": claim.run_id, "node_id": claim.node_id}
