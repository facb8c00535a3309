"""`orchestrator triggers`: starts runs from other services' messages."""

from orchestrator.broker.envelopes import LARGEST_ENVELOPE, Envelope
from orchestrator.broker.interface import TRIGGER_QUEUE
from orchestrator.engine.commands.triggers import TriggerHandler
from orchestrator.engine.engine import Engine
from orchestrator.engine.liveness import Progress

from .queue_reader import Fate, QueueReader


class Consumer(QueueReader):
    queue_name, contents, largest = TRIGGER_QUEUE, "Triggers", LARGEST_ENVELOPE

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._intake = TriggerHandler(engine)
        self._progress = Progress(engine, "triggers", 1)

    def store(self, envelope: Envelope) -> Fate:
        """A trigger is never postponed: with `replace_waiting`, an older one would then replace a newer one's run."""
        self._intake.accept(envelope)
        return "remove"

    def between_messages(self) -> None:
        self._progress.note()
