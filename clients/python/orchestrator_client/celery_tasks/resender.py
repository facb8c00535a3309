"""Two threads in a worker's main process. One sends decided tasks again, and one passes revocations on."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from celery import signals
from celery.exceptions import TimeLimitExceeded

from orchestrator_client import limits, values
from orchestrator_client.celery_tasks import messages
from orchestrator_client.celery_tasks.protocol import DueTasks
from orchestrator_client.client import Client

log = logging.getLogger("orchestrator")

_PAUSE_SECONDS = 0.5


class Resender:
    def __init__(self, client: Client, tasks: dict[str, Any]) -> None:
        self._client, self._tasks = client, tasks
        self._stopped = threading.Event()
        # Ids that Celery has itself recorded as revoked or as out of time, until the server has been told.
        self._recorded: set[str] = set()
        self._revoked_passed_on: set[str] = set()

    def start(self) -> None:
        logging.getLogger("httpx2").addFilter(_is_not_ours)
        signals.task_revoked.connect(self._on_revoked, weak=False)
        signals.task_failure.connect(self._on_failure, weak=False)
        signals.worker_shutdown.connect(self._on_shutdown, weak=False)
        for duty, pause in [(self._send_due, 0), (self._pass_on_revocations, _PAUSE_SECONDS)]:
            threading.Thread(target=self._repeat, args=[duty, pause], name="orchestrator-tasks", daemon=True).start()

    def _repeat(self, duty: Callable[[], None], pause: float) -> None:
        failing = False
        while not self._stopped.wait(_PAUSE_SECONDS if failing else pause):
            try:
                duty()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("Gated tasks are kept, and go on once this is mended: %s", error)
                failing = True

    def _send_due(self) -> None:
        wanted = {"names": sorted(self._tasks), "wait": self._client._poll_seconds}
        for due in DueTasks.model_validate(self._client.request("POST", "/api/tasks/lease", wanted)).tasks:
            try:
                messages.send(self._tasks[due.name], due)
            except Exception as error:
                log.error("The task of run %s was not sent, and will be tried again: %s", due.run_id, error)

    def _pass_on_revocations(self) -> None:
        """Celery keeps revoked ids in memory for three hours, and a request can wait for longer."""
        from celery.worker.state import revoked  # Only a worker should import this module.

        now_revoked = set(map(str, list(revoked._data)))  # type: ignore[attr-defined]
        self._tell(now_revoked - self._revoked_passed_on, recorded=False)
        self._revoked_passed_on = now_revoked
        recorded = set(self._recorded)
        self._tell(recorded, recorded=True)
        self._recorded -= recorded

    def _tell(self, task_ids: set[str], *, recorded: bool) -> None:
        ordered = sorted(map(values.storable, task_ids))
        for start in range(0, len(ordered), limits.PAGE_SIZE):
            some = ordered[start : start + limits.PAGE_SIZE]
            self._client.request("POST", "/api/tasks/revoke", {"task_ids": some, "recorded": recorded})

    def _on_revoked(self, sender: Any, request: Any, **_: Any) -> None:
        if sender.name in self._tasks:
            self._recorded.add(request.id)

    def _on_failure(self, sender: Any, task_id: str, exception: Any, **_: Any) -> None:
        """A task that was killed at its time limit has failed, and must not be recovered as if its worker had died."""
        if sender.name in self._tasks and isinstance(getattr(exception, "exc", exception), TimeLimitExceeded):
            self._recorded.add(task_id)

    def _on_shutdown(self, **_: Any) -> None:
        self._stopped.set()


def _is_not_ours(record: logging.LogRecord) -> bool:
    """The HTTP client logs each call, and our polls would fill an idle worker's log."""
    return "/api/tasks/" not in record.getMessage()
