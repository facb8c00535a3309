"""Tells Flower of steps that were handed on, and so had no Celery message of their own."""

import time
import uuid
from collections.abc import Callable
from typing import Any

from orchestrator.broker.celery_broker import CeleryBroker
from orchestrator.engine.commands.steps import Claim, Finished


def shown(broker: CeleryBroker, request: Any, claim: Claim, attempt: Callable[[], Finished]) -> Finished:
    """Runs the attempt between the events that Celery would have sent for it."""
    if not broker.app.conf.worker_send_task_events:
        return attempt()
    task_id, began = str(uuid.uuid4()), time.monotonic()

    def send(*events: tuple[str, dict[str, Any]]) -> None:
        broker.send_events(request.hostname, [(kind, {"uuid": task_id, **fields}) for kind, fields in events])

    name, args = f"{claim.workflow_id}/{claim.node_id}", repr([claim.activation_id])
    received = {
        "name": name,
        "args": args,
        "kwargs": "{}",
        "parent_id": request.id,
        "root_id": request.id,
        "retries": 0,
    }
    send(("task-received", received), ("task-started", {}))
    finished = attempt()
    if finished.error is None:
        send(("task-succeeded", {"result": "'success'", "runtime": time.monotonic() - began}))
    else:
        send(("task-failed", {"exception": f"StepFailed({finished.error!r})", "traceback": ""}))
    return finished
