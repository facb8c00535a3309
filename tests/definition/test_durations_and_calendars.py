from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from orchestrator.definition.model.calendar import Calendar
from orchestrator_client import durations, limits

EVERY_DAY = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
NIGHTS = {"days": EVERY_DAY, "hours": "22:00-06:00"}


def epoch(text):
    return datetime.fromisoformat(text).timestamp()


# Berlin's clocks go forward on Sunday 28 March 2027, and back on Sunday 31 October.
@pytest.mark.parametrize(
    ("fields", "start", "hours", "end"),
    [
        ({}, "2027-01-04T10:00+01", 2, "2027-01-04T12:00+01"),
        ({}, "2027-01-04T06:00+01", 8, "2027-01-04T17:00+01"),
        ({}, "2027-01-09T12:00+01", 0, "2027-01-09T12:00+01"),
        ({}, "2027-03-26T16:00+01", 2, "2027-03-29T10:00+02"),
        ({}, "2027-10-29T16:00+02", 2, "2027-11-01T10:00+01"),
        ({"holidays": ["2027-01-05"]}, "2027-01-04T16:00+01", 2, "2027-01-06T10:00+01"),
        ({"hours": ["13:00-17:00", "9:00-12:00"]}, "2027-01-04T11:00+01", 2, "2027-01-04T14:00+01"),
        ({"days": ["Sunday"]}, "2027-01-04T11:00+01", 1, "2027-01-10T10:00+01"),
        (NIGHTS, "2027-01-05T05:00+01", 2, "2027-01-05T23:00+01"),
        (NIGHTS, "2027-03-27T22:00+01", 8, "2027-03-28T23:00+02"),
        (NIGHTS, "2027-10-30T22:00+02", 9, "2027-10-31T06:00+01"),
        ({"days": EVERY_DAY, "hours": "02:00-03:00"}, "2027-03-28T00:00+01", 1, "2027-03-29T03:00+02"),
    ],
)
def test_business_hours(fields, start, hours, end):
    assert Calendar(time_zone="Europe/Berlin", **fields).add(epoch(start), hours * 3600) == epoch(end)


ZONES = st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata"])
STARTS, SPANS = st.integers(1_800_000_000, 1_860_000_000), st.integers(0, 20_000_000)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(ZONES, STARTS, SPANS)
def test_a_calendar_that_is_always_open_counts_plain_seconds(zone, start, seconds):
    assert Calendar(time_zone=zone, days=EVERY_DAY, hours="00:00-24:00").add(start, seconds) == start + seconds


@settings(derandomize=True, max_examples=60, deadline=None)
@given(ZONES, STARTS, SPANS, SPANS)
def test_durations_add_up(zone, start, first, second):
    calendar = Calendar(time_zone=zone, days=["sat", "sun"], hours=["23:30-02:30", "02:45-12:00"])
    assert calendar.add(calendar.add(start, first), second) == calendar.add(start, first + second)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"time_zone": "europe/berlin"}, "did you mean 'Europe/Berlin'"),
        ({"hours": "9 to 5"}, "09:00-17:00"),
        ({"hours": "09:00-09:00"}, "empty"),
        ({"hours": "09:00-24:30"}, "not a span"),
        ({"hours": ["22:00-10:00", "09:00-12:00"]}, "overlap"),
        ({"days": []}, "at least 1"),
        ({"holidays": ["25/12/2027"]}, "2027-12-25"),
        ({"holidays": [0]}, "2027-12-25"),
    ],
)
def test_a_faulty_calendar_is_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        Calendar(**{"time_zone": "UTC", **fields})


SECONDS = TypeAdapter(durations.Seconds)


def test_durations():
    written = [0.5, "90", "30m", "1h30m", "1h 30m", "1.5h", "2d", limits.DURATION_SECONDS]
    assert [SECONDS.validate_python(each) for each in written] == [
        0.5,
        90,
        1800,
        5400,
        5400,
        5400,
        172_800,
        written[-1],
    ]
    assert [durations.in_words(each) for each in (0, 0.25, 5400, 90_061)] == ["0s", "0.25s", "1h 30m", "1d 1h 1m 1s"]


@pytest.mark.parametrize("written", [-1, True, "", "soon", "1w", "5ms", "9" * 400, limits.DURATION_SECONDS + 1])
def test_text_that_is_not_a_duration_is_refused(written):
    with pytest.raises(ValidationError):
        SECONDS.validate_python(written)
