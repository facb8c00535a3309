"""Duty: remove runs that ended long ago, and later the record of their decisions. Off unless an age is set."""

import time
from collections.abc import Callable
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator
from sqlalchemy import Connection

from orchestrator.core.run import Actor, Run
from orchestrator.engine import views
from orchestrator.engine.commands import sealing
from orchestrator.engine.engine import Engine
from orchestrator.settings import Environment
from orchestrator.store.audit import decision_log
from orchestrator.store.runs import removal
from orchestrator_client.durations import PositiveSeconds

RETENTION = Actor("system:retention")

_RUNS_AT_ONCE = 100
# A batch of long runs ends early at this many steps and events.
_ROWS_AT_ONCE = 5_000
_DECISIONS_AT_ONCE = 1_000
# A pass starts no batch after this share of a tick, which leaves the database to live runs.
_SHARE_OF_A_TICK = 0.05


def _with_unit(value: object) -> object:
    if isinstance(value, str) and value.replace(".", "").isdigit():
        raise ValueError(f"give a unit, such as {value}d for days; a guess could remove runs for good")
    return value


Age = Annotated[PositiveSeconds, BeforeValidator(_with_unit)]


class RetentionSettings(Environment):
    keep_runs: Age | None = None
    keep_decisions: Age | None = None

    @model_validator(mode="after")
    def _decisions_outlast_runs(self) -> Self:
        if self.keep_decisions and self.keep_decisions < (self.keep_runs or float("inf")):
            raise ValueError(
                "ORCHESTRATOR_KEEP_DECISIONS needs an ORCHESTRATOR_KEEP_RUNS that is no longer than it, "
                "since a run holds its decisions too"
            )
        return self


def is_on() -> bool:
    """Called at start-up, so that a bad setting stops beat instead of failing every tick."""
    return RetentionSettings.load().keep_runs is not None


def remove_old(engine: Engine) -> int:
    """Returns how many runs and decisions it removed."""
    settings = RetentionSettings.load()
    stop = time.monotonic() + engine.settings.tick_seconds * _SHARE_OF_A_TICK
    total = 0
    for kind, age, remove in [
        ("runs_removed", settings.keep_runs, _remove_runs),
        ("decisions_removed", settings.keep_decisions, _remove_decisions),
    ]:
        while age and (removed := _batch(engine, kind, age, remove)):
            total += removed
            if time.monotonic() > stop:
                return total
    return total


def _batch(engine: Engine, kind: str, age: float, remove: Callable[[Engine, Connection, float], int]) -> int:
    now = engine.now()
    # The cut-off time advances in steps, so that a steady flow of runs does not add an audit entry every tick.
    step = min(age / 100, 60)
    before = (now - age) // step * step
    with engine.database.transaction() as connection:
        if count := remove(engine, connection, before):
            engine.audit(connection, now, kind, RETENTION, count=count, before=views.moment(before))
    return count


def _remove_runs(engine: Engine, connection: Connection, before: float) -> int:
    """A family goes whole, however large it is."""
    old: list[Run] = []
    size = 0
    for root in removal.lock_ended(connection, before, _RUNS_AT_ONCE):
        family = [root, *removal.lock_descendants(connection, root)]
        size += sum(run.last_step + run.last_event for run in family)
        if old and size > _ROWS_AT_ONCE:
            break
        if all(run.at_rest for run in family):
            old += family
    removal.remove(connection, old)
    sealing.record_removal(engine, connection, "run_retention", [run.id for run in old], before)
    return len(old)


def _remove_decisions(engine: Engine, connection: Connection, before: float) -> int:
    run_ids = decision_log.remove_older(connection, before, _DECISIONS_AT_ONCE)
    sealing.record_removal(engine, connection, "decision_retention", set(run_ids), before)
    return len(run_ids)
