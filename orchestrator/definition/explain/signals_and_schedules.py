"""Says in plain words when runs start by themselves, and which signal a step waits for."""

from collections.abc import Iterator
from datetime import datetime

from cronsim import CronSim

from orchestrator.definition.explain.forecast import ForecastState, Undecided
from orchestrator.definition.model.nodes import SignalConfig
from orchestrator.definition.model.schedule import Schedule
from orchestrator_client import durations, limits, values
from orchestrator_client.errors import EvaluationError

_CATCHING_UP = {
    "latest": "After downtime, one run starts for the last time missed.",
    "none": "Times that are missed during downtime start no run.",
    "all": f"After downtime, a run starts for each of the last {limits.CAUGHT_UP} times missed.",
}


def in_words(timing: str) -> str:
    """A schedule's `timing`, such as `0 9 * * fri Europe/Berlin`, as `At 09:00 on Friday (Europe/Berlin)`."""
    if timing.startswith("every "):
        return timing.capitalize()
    cron, _, zone = timing.rpartition(" ")
    return f"{CronSim(cron, datetime(2000, 1, 1)).explain()} ({zone})"


def describe_schedule(schedule: Schedule) -> str:
    overlap = "unless its last run is still live" if schedule.overlap == "skip" else "even if its last run is live"
    return f"'{schedule.name}': {in_words(schedule.timing)}, {overlap}. {_CATCHING_UP[schedule.catch_up]}"


def describe_wait(config: SignalConfig, state: ForecastState, after_deadline: str | None) -> Iterator[str]:
    """`after_deadline` is where its `timed_out` edges lead."""
    try:
        key = f"'{values.as_text(state.fill(config.key))}'"
    except Undecided as cause:
        key = f"{config.key}, where {cause}"
    except EvaluationError as error:
        yield f"The run would fail here. {error}."
        return
    yield f"It waits for the signal '{config.name}' with the key {key}."
    if (seconds := config.deadline_seconds) is None:
        yield "It has no deadline."
    else:
        span = seconds if isinstance(seconds, str) else durations.in_words(seconds)
        yield f"If none comes within {span}, the run {after_deadline or 'fails'}."
