"""Duty: erase the data of kept signals and verdicts that have expired."""

from orchestrator.core.run import TIMEOUT
from orchestrator.engine.engine import Engine
from orchestrator.store.composition import signals

_AT_ONCE = 2_000


def erase(engine: Engine) -> int:
    """Returns how many expired. No step takes an expired signal, whether or not this has run."""
    now = engine.now()
    with engine.database.connect() as connection:
        expired, forgotten = signals.due(connection, now, _AT_ONCE)
    if not (expired or forgotten):
        return 0
    with engine.database.transaction() as connection:
        if count := signals.expire(connection, expired, forgotten, now):
            engine.audit(connection, now, "signals_expired", TIMEOUT, count=count)
    return count
