"""How long a statement waits for a lock on PostgreSQL, so that one locked run does not hold up the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from orchestrator_client.errors import Unavailable

# Our own commands hold a run's lock for milliseconds.
_milliseconds = ContextVar("lock_wait_milliseconds", default=5_000)


class Locked(Unavailable):
    """The database is up, and the command wrote nothing. Another session holds a lock that the command needed."""


def timeout() -> str:
    """The value for PostgreSQL's `lock_timeout`."""
    return f"{_milliseconds.get()}ms"


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    token = _milliseconds.set(max(1, round(seconds * 1_000)))  # To PostgreSQL, 0 means for ever.
    try:
        yield
    finally:
        _milliseconds.reset(token)
