"""Tells Flower of work that had no Celery task of its own: steps that were handed on or batched, and tasks' results."""

import threading
import time
import uuid

from orchestrator.broker.celery_broker import CeleryBroker
from orchestrator.engine.commands.steps import Claim
from orchestrator_client.values import JsonObject

Event = tuple[str, JsonObject]

# Flower learns of a step at most this long after it began.
_GATHER_SECONDS = 0.2


class StepEvents:
    """Collects the events that Celery would have sent for each step, so that several share one message."""

    def __init__(self, broker: CeleryBroker, hostname: str, parent_id: str) -> None:
        self._broker, self._hostname, self._parent_id = broker, hostname, parent_id
        self._on = broker.app.conf.worker_send_task_events
        self._begun: dict[int, tuple[str, float]] = {}
        self._unsent: list[Event] = []
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def began(self, claim: Claim) -> None:
        if self._on:
            task_id, name = str(uuid.uuid4()), f"{claim.workflow_id}/{claim.node_id}"
            with self._lock:
                self._begun[claim.number] = task_id, time.monotonic()
                self._unsent += _beginning(task_id, name, claim.activation_id, self._parent_id)
                if self._timer is None:
                    self._timer = threading.Timer(_GATHER_SECONDS, self.send)
                    self._timer.start()

    def ended(self, claim: Claim, error: str | None) -> None:
        """Does nothing for a step that `began` was not told of, such as the one that the Celery task stands for."""
        with self._lock:
            if begun := self._begun.pop(claim.number, None):
                self._unsent.append(_end(begun[0], error, time.monotonic() - begun[1]))

    def send(self) -> None:
        with self._lock:  # Held while sending, so that no step's end overtakes its beginning.
            if self._timer:
                self._timer.cancel()
            events, self._unsent, self._timer = self._unsent, [], None
            if events:
                self._broker.send_events(self._hostname, events)


def show_ended(broker: CeleryBroker, hostname: str, name: str, activation_id: str, error: str | None) -> None:
    if broker.app.conf.worker_send_task_events:
        task_id = str(uuid.uuid4())
        broker.send_events(hostname, [*_beginning(task_id, name, activation_id, None), _end(task_id, error, 0)])


def _beginning(task_id: str, name: str, activation_id: str, parent_id: str | None) -> list[Event]:
    task = {"uuid": task_id, "timestamp": time.time()}
    received = {"name": name, "args": repr([activation_id]), "kwargs": "{}", "retries": 0}
    family = {"parent_id": parent_id, "root_id": parent_id or task_id}
    return [("task-received", task | received | family), ("task-started", task)]


def _end(task_id: str, error: str | None, seconds: float) -> Event:
    if error is None:
        return "task-succeeded", {"uuid": task_id, "result": "'success'", "runtime": seconds}
    return "task-failed", {"uuid": task_id, "exception": f"StepFailed({error!r})", "traceback": ""}
