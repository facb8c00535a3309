"""Business hours, in which a gate's reminders and deadlines may count."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import cache, cached_property
from itertools import pairwise
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from orchestrator.definition.checks.faults import nearest
from orchestrator.definition.model.base import Model

# `add` walks day by day, so saving refuses a duration that would take longer than this to pass.
LONGEST_YEARS = 10

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_WEEK: tuple[Weekday, ...] = get_args(Weekday)
_FULL_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])"
_DAY_MINUTES = 24 * 60

_time_zones = cache(available_timezones)


def _known_zone(name: str) -> str:
    # `localtime` would differ from one machine of a fleet to the next.
    if name not in _time_zones() or name == "localtime":
        hint = nearest(name, _time_zones()) or "; give an IANA name, such as Europe/Berlin"
        raise ValueError(f"{name[:80]!r} is not a time zone{hint}")
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]


def _short_day(day: object) -> object:
    if not isinstance(day, str):
        return day
    return day.lower()[:3] if day.lower() in _FULL_NAMES else day.lower()


def _iso_date(day: object) -> object:
    if not isinstance(day, date) and not (isinstance(day, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", day)):
        raise ValueError("must be a date such as 2027-12-25")
    return day


def _minutes(span: str) -> tuple[int, int]:
    """When a span opens and closes, in minutes after midnight. One that closes earlier than it opens ends next day."""
    found = re.fullmatch(rf"{_CLOCK} ?[-–] ?{_CLOCK}", span)
    if not found:
        raise ValueError(f"{span[:80]!r} is not a span of hours; write it as 09:00-17:00")
    opens, closes = (int(found[group]) * 60 + int(found[group + 1]) for group in (1, 3))
    if opens in (closes, _DAY_MINUTES):
        raise ValueError(f"{span!r} is empty; the whole day is 00:00-24:00")
    return opens, closes if opens < closes else closes + _DAY_MINUTES


class Calendar(Model):
    time_zone: TimeZone
    """An IANA name, such as Europe/Berlin."""
    days: Annotated[list[Annotated[Weekday, BeforeValidator(_short_day)]], Field(min_length=1)] = list(_WEEK[:5])
    hours: Annotated[list[str], Field(min_length=1)] = ["09:00-17:00"]
    """A span such as 09:00-17:00, or a list of them."""
    holidays: list[Annotated[date, BeforeValidator(_iso_date)]] = []

    @field_validator("hours", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_several(cls, hours: object) -> object:
        return [hours] if isinstance(hours, str) else hours

    @field_validator("hours")
    @classmethod
    def _apart(cls, hours: list[str]) -> list[str]:
        spans = sorted(map(_minutes, hours))
        tomorrow = (spans[0][0] + _DAY_MINUTES, 0)
        if any(closes > opens for (_, closes), (opens, _) in pairwise([*spans, tomorrow])):
            raise ValueError("the spans overlap; join them into one")
        return hours

    @cached_property
    def longest_seconds(self) -> float:
        """The longest duration that may count on this calendar."""
        daily = sum(closes - opens for opens, closes in map(_minutes, self.hours)) * 60
        return daily * len(set(self.days)) * 52 * LONGEST_YEARS

    def add(self, start: float, seconds: float) -> float:
        """The epoch time at which that many business seconds have passed since `start`."""
        now, left = start, seconds
        spans = self._spans(start)
        while left > 0:
            opens, closes = next(spans)
            now = max(now, opens)
            spent = min(left, max(closes - now, 0))
            now, left = now + spent, left - spent
        return now

    def _spans(self, start: float) -> Iterator[tuple[float, float]]:
        """Each span's opening and closing, from the day before `start`, whose last span may run past midnight."""
        zone = ZoneInfo(self.time_zone)
        spans, days, holidays = sorted(map(_minutes, self.hours)), set(self.days), set(self.holidays)
        day = datetime.fromtimestamp(start, zone).date() - timedelta(days=1)
        while True:
            if _WEEK[day.weekday()] in days and day not in holidays:
                # Adding to an aware datetime moves the wall clock, which is what opening hours follow.
                midnight = datetime.combine(day, time(), zone)
                for span in spans:
                    opens, closes = ((midnight + timedelta(minutes=minutes)).timestamp() for minutes in span)
                    yield opens, closes
            day += timedelta(days=1)
