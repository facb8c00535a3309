"""A worker's hold on a task that it has claimed."""

import logging
import threading
import time
from datetime import datetime
from typing import Any

from celery import states

from orchestrator_client.celery_tasks import messages
from orchestrator_client.client import Client
from orchestrator_client.errors import OrchestratorError
from orchestrator_client.values import JsonObject

log = logging.getLogger("orchestrator")

_RENEWALS_PER_LEASE = 6


class Lease:
    """A thread renews it while the task runs, and then repeats the report of its end until the server has that."""

    def __init__(self, client: Client, run_id: str, holder: str, seconds: float) -> None:
        self._client, self._about = client, {"run_id": run_id, "holder": holder}
        self._report: JsonObject = {"state": "running"}
        self._over, self._lock = threading.Event(), threading.Lock()
        pause = seconds / _RENEWALS_PER_LEASE
        threading.Thread(target=self._keep_reporting, args=[pause], name="orchestrator-lease", daemon=True).start()

    def end(self, request: Any, state: str | None, result: Any) -> None:
        """Called once Celery has stored the result and sent the callbacks."""
        if state is None:  # The process is exiting in the middle of the task, which the server will recover.
            self._over.set()
            return
        self._report = _last_report(request, state, result)
        self._send()

    def _keep_reporting(self, pause: float) -> None:
        while not self._over.wait(pause):
            self._send()

    def _send(self) -> None:
        with self._lock:  # Or a renewal could arrive after the last report.
            report = self._report
            if self._over.is_set():
                return
            try:
                self._client.request("POST", "/api/tasks/report", self._about | report)
            except OrchestratorError as error:
                log.warning("Could not report on the task of run %s, and will again: %s", self._about["run_id"], error)
            else:
                if report["state"] != "running":
                    self._over.set()


def _last_report(request: Any, state: str, result: Any) -> JsonObject:
    if state == states.REJECTED and getattr(result, "requeue", False):
        return {"state": "again", "retries": request.retries, "due_in": 0}
    if state != states.RETRY:
        return {"state": "done"}
    when, retry = result.when or 0, result.sig
    delay = (messages.timestamp(when) or 0) - time.time() if isinstance(when, datetime | str) else when
    # The parked message can stand in for a lost retry only if that has the same arguments.
    same = retry is None or (list(retry.args), retry.kwargs) == (list(request.args), request.kwargs)
    return {"state": "again", "retries": request.retries + 1, "due_in": max(0, delay) if same else None}
