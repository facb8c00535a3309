"""Times that are written as text."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fractions import Fraction

# RFC 3339, and what databases and forms leave out of it: the seconds, or the minutes or colon of the zone.
_TIME = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)"
    r"(?:[Tt ](?P<minute>\d\d:\d\d)(?::(?P<second>(?:[0-5]\d|60)(?:\.\d{1,30})?))?"
    r"(?P<zone>[Zz]|[-+]\d\d(?::?[0-5]\d)?)?)?",
    re.ASCII,
)
_MOST_CHARACTERS = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, order=True)
class Instant:
    seconds: Fraction
    """Since the epoch. A time with no zone counts as if it were in UTC."""
    text: str = field(compare=False)
    has_zone: bool = field(compare=False)
    is_date: bool = field(compare=False)


def read(text: str) -> Instant | None:
    """A date or a time, with or without a zone, surrounding space aside."""
    if len(text) > _MOST_CHARACTERS or not (found := _TIME.fullmatch(text.strip())):
        return None
    try:
        minute = datetime.fromisoformat(f"{found['date']}T{found['minute'] or '00:00'}{(found['zone'] or 'Z').upper()}")
    except ValueError:
        return None
    # The seconds are added apart, since a datetime holds neither nanoseconds nor a leap second.
    seconds = (minute - _EPOCH) // timedelta(seconds=1) + Fraction(found["second"] or 0)
    return Instant(seconds, found[0], has_zone=bool(found["zone"]), is_date=not found["minute"])


def as_text(seconds: float) -> str:
    """RFC 3339, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
