"""Keeps the leases of the steps that this worker is running."""

import logging
import threading

from celery.worker import state

from orchestrator.engine.engine import Engine
from orchestrator.store import queue
from orchestrator_client.errors import Unavailable

log = logging.getLogger(__name__)

# So that a lease outlasts a few renewals that fail or come late.
_RENEWALS_PER_LEASE = 5


def keep(engine: Engine) -> threading.Event:
    """Renews until the event is set. It belongs in the pool's parent, where no tool can hold the interpreter lock."""
    stopped = threading.Event()

    def loop() -> None:
        while not stopped.wait(engine.settings.lease_seconds / _RENEWALS_PER_LEASE):
            try:
                _renew(engine)
            except Unavailable:
                pass  # The sweep waits for a whole lease once the database is back.
            except Exception:
                log.exception("Leases could not be renewed")

    threading.Thread(target=loop, name="leases", daemon=True).start()
    return stopped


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
