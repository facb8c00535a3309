"""A schedule, and the times at which it is due."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field

from orchestrator.definition.model.base import Id, Model, Name
from orchestrator.definition.model.calendar import TimeZone
from orchestrator_client import durations
from orchestrator_client.durations import PositiveSeconds
from orchestrator_client.language import templates, times
from orchestrator_client.values import JsonObject

SCHEDULED_FOR = "$scheduled_for"
_EXAMPLE = "minute, hour, day of month, month and day of week, such as '0 9 * * fri'"


def _five_fields(cron: str) -> str:
    fields = cron.split()
    if len(fields) != 5:
        raise ValueError(f"needs five fields, and has {len(fields)}: {_EXAMPLE}")
    try:
        first = next(CronSim(cron, datetime(2000, 1, 1)), None)
    except CronSimError as error:
        raise ValueError(f"{cron!r} has a {str(error).lower()}; the fields are {_EXAMPLE}") from None
    if first is None:
        raise ValueError(f"{cron!r} is never due")
    return " ".join(fields)


class Schedule(Model):
    name: Id = "default"
    cron: Annotated[str, Field(max_length=500), AfterValidator(_five_fields)] | None = None
    """Minute, hour, day of month, month and day of week, as Vixie cron reads them."""
    time_zone: TimeZone | None = None
    """Required with `cron`."""
    every_seconds: PositiveSeconds | None = None
    """In place of `cron`. It counts from when the schedule was saved or unpaused."""
    input: JsonObject = {}
    """`{$scheduled_for}` in it gives the due time."""
    requested_by: Name | None = None
    overlap: Literal["skip", "allow"] = "skip"
    """Whether a run starts while the schedule's last run is live."""
    catch_up: Literal["latest", "none", "all"] = "latest"
    """Which of the times that were missed during downtime start a run."""

    @property
    def timing(self) -> str:
        """All that decides the due times, as people read it."""
        return (
            f"every {durations.in_words(self.every_seconds)}" if self.every_seconds else f"{self.cron} {self.time_zone}"
        )

    def times_after(self, moment: float) -> Iterator[float]:
        """Ever later, in seconds since the epoch. An interval counts from `moment`."""
        if self.every_seconds:
            yield from (round(moment + steps * self.every_seconds, 6) for steps in count(1))
            return
        assert self.cron and self.time_zone
        for local in CronSim(self.cron, datetime.fromtimestamp(moment, ZoneInfo(self.time_zone))):
            # Started in an hour that the clocks repeat, cronsim gives times from the first pass through that hour.
            if local.timestamp() > moment:
                moment = local.timestamp()
                yield moment

    def input_for(self, due_at: float) -> JsonObject:
        filled: JsonObject = templates.fill(self.input, {SCHEDULED_FOR: times.as_text(due_at)})
        return filled
