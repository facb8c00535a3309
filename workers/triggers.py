"""`orchestrator triggers`: reads other services' messages. Each is the only copy, so it is removed only once stored."""

import logging
import threading
import time
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import suppress

from orchestrator.broker.envelopes import Envelope
from orchestrator.broker.interface import TRIGGER_QUEUE
from orchestrator.engine.commands.triggers import Intake
from orchestrator.engine.engine import Engine
from orchestrator_client.errors import Unavailable

from . import trigger_queues

log = logging.getLogger(__name__)

# RabbitMQ closes a channel that has held a message for 30 minutes.
LONGEST_HOLD_SECONDS = 600.0
_KEEP_SECONDS = 0.25
_RETRY_SECONDS = 0.5


class Consumer:
    """Any number may run. It outlasts an outage of the broker, the database or both."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.stopping = threading.Event()
        self._intake = Intake(engine)
        self._trouble: str | None = None

    def run(self) -> None:
        # Storing has a thread of its own, so that the broker hears from us however slow the database is.
        with ThreadPoolExecutor(1, "triggers") as storer:
            while not self.stopping.is_set():
                try:
                    # Take nothing that cannot be stored: a quorum queue drops what is given back too often.
                    with self.engine.database.connect() as connection:
                        connection.exec_driver_sql("SELECT 1")
                    self._read(storer)
                except Unavailable as error:
                    self._pause(f"{error.message} Triggers wait on the broker.")
                except Exception as error:
                    self._pause(f"The broker is not available ({type(error).__name__}: {error}). Trying again.")

    def _read(self, storer: Executor) -> None:
        """Returns when it is told to stop, or has given a message back."""
        with trigger_queues.connect(self.engine) as queue:
            envelope = queue.take()
            self._trouble = None
            log.info("Reading triggers from %s", TRIGGER_QUEUE)
            while True:
                if envelope:
                    storing = storer.submit(self._store, envelope)
                    while not wait([storing], _KEEP_SECONDS).done:
                        # If the broker has died with its data, ours is the last copy. So go on storing it.
                        with suppress(Exception):
                            queue.keep()
                    if not storing.result():
                        return queue.give_back()
                    queue.remove()
                if self.stopping.is_set():
                    return None
                envelope = queue.take()

    def _store(self, envelope: Envelope) -> bool:
        until = time.monotonic() + LONGEST_HOLD_SECONDS
        while True:
            try:
                self._intake.accept(envelope)
            except Unavailable as error:
                self._pause(f"{error.message} Triggers wait on the broker.")
            except Exception as error:
                self._pause(
                    f"Not even a dead letter can be stored ({type(error).__name__}). Run `orchestrator doctor`."
                )
            else:
                self._trouble = None
                return True
            if self.stopping.is_set() or time.monotonic() > until:
                return False

    def _pause(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble = trouble
        self.stopping.wait(_RETRY_SECONDS)
