"""Which of a schedule's due times start a run, and when it is next due."""

import math
from collections import deque
from dataclasses import dataclass

from orchestrator.core.run import Actor
from orchestrator.definition.model.schedule import Schedule
from orchestrator_client import limits

SCHEDULE = Actor("system:schedule")
# A due time counts as missed once it is late by a tenth of the wait for the next one, kept within these bounds.
_LEAST_GRACE_SECONDS, _MOST_GRACE_SECONDS = 2, 60
_FIRST_LOOK_BACK_SECONDS = 7_200


@dataclass(frozen=True)
class DueTimes:
    # The due times that start a run, in order.
    starts: list[float]
    # The first and the last of the earlier times, which `catch_up` leaves out.
    missed: tuple[float, float] | None
    next_at: float | None


def first_time(schedule: Schedule, now: float) -> float | None:
    """For a schedule that is saved or unpaused now. An interval counts from a whole second."""
    return next(schedule.times_after(math.ceil(now) if schedule.every_seconds else now), None)


def due_times(schedule: Schedule, next_at: float, now: float, *, noticed_at: float, tick_seconds: float) -> DueTimes:
    """`next_at` is due. `noticed_at` is when beat's pass began, so that a long pass does not count as downtime."""
    due = _latest_times(schedule, next_at, now, limits.CAUGHT_UP + 1)
    following = next(schedule.times_after(due[-1]), None)
    gap = (following or math.inf) - due[-1]
    grace = max(_LEAST_GRACE_SECONDS + 2 * tick_seconds, min(_MOST_GRACE_SECONDS, gap / 10))
    after_downtime = noticed_at - next_at > grace
    most = {"latest": 1, "none": 0}.get(schedule.catch_up, limits.CAUGHT_UP) if after_downtime else limits.CAUGHT_UP
    left_out = max(0, len(due) - most)
    return DueTimes(due[left_out:], (next_at, due[left_out - 1]) if left_out else None, following)


def _latest_times(schedule: Schedule, first: float, now: float, wanted: int) -> list[float]:
    """The latest due times from `first` to `now`. It searches back from now, so long downtime costs no more."""
    look_back: float = (wanted + 1) * schedule.every_seconds if schedule.every_seconds else _FIRST_LOOK_BACK_SECONDS
    while True:
        start = max(first, now - look_back)
        if schedule.every_seconds:
            start = first + (start - first) // schedule.every_seconds * schedule.every_seconds
        found = deque([first] if start == first else [], wanted)
        for moment in schedule.times_after(start):
            if moment > now:
                break
            found.append(moment)
        if start == first or len(found) == wanted:
            return list(found)
        look_back *= 4
