"""Tells Flower of work that had no Celery task of its own: steps that were handed on, and tasks' results."""

import time
import uuid
from collections.abc import Callable
from typing import Any

from orchestrator.broker.celery_broker import CeleryBroker
from orchestrator.engine.commands.steps import Claim, Finished
from orchestrator_client.values import JsonObject

Event = tuple[str, JsonObject]


def shown(broker: CeleryBroker, request: Any, claim: Claim, attempt: Callable[[], Finished]) -> Finished:
    """Runs the attempt between the events that Celery would have sent for it."""
    if not broker.app.conf.worker_send_task_events:
        return attempt()
    task_id, began = str(uuid.uuid4()), time.monotonic()
    name = f"{claim.workflow_id}/{claim.node_id}"
    broker.send_events(request.hostname, _beginning(task_id, name, claim.activation_id, request.id))
    finished = attempt()
    broker.send_events(request.hostname, [_end(task_id, finished.error, time.monotonic() - began)])
    return finished


def show_ended(broker: CeleryBroker, hostname: str, name: str, activation_id: str, error: str | None) -> None:
    if broker.app.conf.worker_send_task_events:
        task_id = str(uuid.uuid4())
        broker.send_events(hostname, [*_beginning(task_id, name, activation_id, None), _end(task_id, error, 0)])


def _beginning(task_id: str, name: str, activation_id: str, parent_id: str | None) -> list[Event]:
    received = {"uuid": task_id, "name": name, "args": repr([activation_id]), "kwargs": "{}", "retries": 0}
    family = {"parent_id": parent_id, "root_id": parent_id or task_id}
    return [("task-received", received | family), ("task-started", {"uuid": task_id})]


def _end(task_id: str, error: str | None, seconds: float) -> Event:
    if error is None:
        return "task-succeeded", {"uuid": task_id, "result": "'success'", "runtime": seconds}
    return "task-failed", {"uuid": task_id, "exception": f"StepFailed({error!r})", "traceback": ""}
