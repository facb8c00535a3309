"""Lets a worker connect to a Redis that is at `maxmemory`, so that it can drain the queues that fill it.

To declare a queue, kombu stores a binding and counts the messages in a transaction. A full Redis refuses both. We
need neither: our messages go through the default exchange, which has no bindings, and we ignore the count.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from kombu.transport.redis import Channel
from redis.exceptions import OutOfMemoryError


@cache
def install() -> None:
    for name, fallback in {"_queue_bind": None, "_size": 0}.items():
        setattr(Channel, name, _unless_full(getattr(Channel, name), fallback))


def _unless_full(method: Callable[..., Any], fallback: object) -> Callable[..., Any]:
    @wraps(method)
    def tolerant(*args: Any, **options: Any) -> Any:
        try:
            return method(*args, **options)
        except OutOfMemoryError:
            return fallback

    return tolerant
