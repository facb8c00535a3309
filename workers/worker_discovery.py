"""Asks the workers on the broker which queues they serve. Those of other Celery apps answer too."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kombu import Consumer

from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine
from orchestrator.patches import kombu_mailbox

# For each queue, the names of its workers.
Served = dict[str, list[str]]


def take(engine: Engine, enough: Callable[[Served], bool], shortest: float, longest: float) -> Served:
    """The number of workers is unknown, so it listens for the shorter time, and up to the longer until `enough`."""
    app: Any = wiring.celery_broker(engine).app
    served: Served = {}

    def note(answer: dict[str, list[dict[str, Any]]], _message: object) -> None:
        for worker, queues in answer.items():
            for queue in queues if isinstance(queues, list) else ():
                served.setdefault(queue["name"], []).append(worker)

    with app.connection_for_write() as connection:
        mailbox, channel = app.control.mailbox(connection), connection.default_channel
        replies = mailbox.reply_queue
        with Consumer(channel, [replies], True, callbacks=[note], accept=["json"], on_decode_error=lambda *_: None):
            kombu_mailbox.broadcast(mailbox, channel, "active_queues", longest)
            began = time.monotonic()
            while time.monotonic() - began < (shortest if enough(served) else longest):
                with suppress(TimeoutError):
                    connection.drain_events(timeout=0.1)
        channel.after_reply_message_received(replies.name)
    return served
