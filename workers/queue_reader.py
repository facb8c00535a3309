"""Reads a queue whose messages have no other copy. Each is removed only once it is stored."""

import logging
import threading
import time
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Literal

from orchestrator.broker.envelopes import Envelope
from orchestrator.engine.engine import Engine
from orchestrator_client.errors import Unavailable

from . import durable_queues

log = logging.getLogger(__name__)

# What becomes of a message. One that is postponed goes to the back of the queue.
Fate = Literal["remove", "postpone", "give back"]

# RabbitMQ closes a channel that has held a message for 30 minutes.
LONGEST_HOLD_SECONDS = 600.0
_KEEP_SECONDS = 0.25
_RETRY_SECONDS = 0.5


class QueueReader:
    """Any number may run. It outlasts an outage of the broker, the database or both."""

    queue_name: str
    # What the log calls its messages.
    contents: str
    # Of a longer message on Redis, only this many bytes are read.
    largest: int | None = None

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.stopping = threading.Event()
        self._trouble: str | None = None

    def store(self, envelope: Envelope) -> Fate:
        """If this raises, it is called again."""
        raise NotImplementedError

    def between_messages(self) -> None:
        """Called at least once a second while no message is in hand."""

    def run(self) -> None:
        # Storing has a thread of its own, so that the broker hears from us however slow the database is.
        with ThreadPoolExecutor(1, self.queue_name) as storer:
            while not self.stopping.is_set():
                try:
                    # Take nothing that cannot be stored: a quorum queue drops what is given back too often.
                    self.engine.database.ping()
                    self._read(storer)
                except Unavailable as error:
                    self._pause(f"{error.message} {self.contents} wait on the broker.")
                except Exception as error:
                    self._pause(f"The broker is not available ({type(error).__name__}: {error}). Trying again.")

    def _read(self, storer: Executor) -> None:
        """Returns when it is told to stop, or has given a message back."""
        with durable_queues.connect(self.engine, self.queue_name, self.largest) as queue:
            envelope = queue.take()
            self._trouble = None
            log.info("Reading %s from %s", self.contents.lower(), self.queue_name)
            while True:
                if envelope:
                    storing = storer.submit(self._keep_trying, envelope)
                    while not wait([storing], _KEEP_SECONDS).done:
                        # If the broker has died with its data, ours is the last copy. So go on storing it.
                        with suppress(Exception):
                            queue.keep()
                    match storing.result():
                        case "remove":
                            queue.remove()
                        case "postpone":
                            queue.postpone()
                        case "give back":
                            return queue.give_back()
                if self.stopping.is_set():
                    return None
                self.between_messages()
                envelope = queue.take()

    def _keep_trying(self, envelope: Envelope) -> Fate:
        until = time.monotonic() + LONGEST_HOLD_SECONDS
        while True:
            try:
                fate = self.store(envelope)
            except Unavailable as error:
                self._pause(f"{error.message} {self.contents} wait on the broker.")
            except Exception as error:
                self._pause(f"{self.contents} cannot be stored ({type(error).__name__}). Run `orchestrator doctor`.")
            else:
                self._trouble = None
                return fate
            if self.stopping.is_set() or time.monotonic() > until:
                return "give back"

    def _pause(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble = trouble
        self.stopping.wait(_RETRY_SECONDS)
