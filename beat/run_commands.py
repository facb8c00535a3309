"""Duty: carry out the commands between runs that were left for beat, or whose sender died first."""

from orchestrator.engine import command_delivery
from orchestrator.engine.engine import Engine
from orchestrator.store.composition import run_commands

_ADDRESSES_AT_ONCE = 200
# A pass goes on while there is more, but not for ever.
_MOST_BATCHES = 100


def sweep(engine: Engine) -> int:
    """Returns how many addresses it served."""
    total = 0
    for _ in range(_MOST_BATCHES):
        now = engine.now()
        with engine.database.connect() as connection:
            due = run_commands.due(connection, now, _ADDRESSES_AT_ONCE)
        served = command_delivery.carry_out(engine, [(address, None) for address in due], 5 * _ADDRESSES_AT_ONCE)
        if not served:
            break
        total += served
    return total
