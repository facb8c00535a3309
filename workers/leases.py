"""Keeps the leases of the steps that this worker is running."""

import logging
import threading
import time

from celery.worker import state

from orchestrator.engine.engine import Engine
from orchestrator.engine.liveness import Progress
from orchestrator.store.runs import queue
from orchestrator_client.errors import Unavailable

log = logging.getLogger(__name__)

# So that a lease outlasts a few renewals that fail or come late.
_RENEWALS_PER_LEASE = 5


def keep(engine: Engine) -> None:
    """Renews until the process ends. It belongs in the pool's parent, where no tool can hold the interpreter lock."""
    interval = engine.settings.lease_seconds / _RENEWALS_PER_LEASE
    progress = Progress(engine, "leases", interval)

    def loop() -> None:
        while True:
            try:
                _renew(engine)
                progress.note()
            except Unavailable as error:
                # The sweep waits for a whole lease once the database is back.
                log.warning("Leases could not be renewed: %s", error.message)
            except Exception:
                log.exception("Leases could not be renewed")
            time.sleep(interval)

    threading.Thread(target=loop, name="leases", daemon=True).start()


def running_task_ids() -> list[str]:
    while True:
        try:
            return [request.id for request in state.active_requests]
        except RuntimeError:  # The worker's own thread changed the set meanwhile.
            continue


def _renew(engine: Engine) -> None:
    if holders := running_task_ids():
        until = engine.now() + engine.settings.lease_seconds
        with engine.database.connect() as connection:
            queue.renew(connection, holders, until)
