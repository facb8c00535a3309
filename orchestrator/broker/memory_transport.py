"""kombu's in-memory transport, woken by each message. As it comes, it polls once a second."""

import threading
from queue import Empty
from typing import Any

from kombu.transport import memory

_arrival = threading.Condition()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        with _arrival:
            super()._put(queue, message, **options)
            _arrival.notify_all()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        transport: Any = self
        arrived: list[tuple[Any, str]] = []
        with _arrival:
            while not arrived:
                try:
                    transport.cycle.get(lambda message, queue: arrived.append((message, queue)))
                except Empty:
                    if not _arrival.wait(timeout):
                        raise TimeoutError from None
        transport._deliver(*arrived[0])
