"""Dates and times that were typed in a form, in the reader's own zone."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from orchestrator_client.errors import InvalidRequest


def read(text: str, zone: str, *, days_later: int = 0) -> float | None:
    """The page's script names the zone. Without the script, the page says that it is UTC."""
    if not text:
        return None
    try:
        place = ZoneInfo(zone or "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidRequest(f"'{zone[:80]}' is not a time zone such as Europe/Berlin") from None
    try:
        moment = datetime.fromisoformat(text) + timedelta(days=days_later)
        return moment.replace(tzinfo=moment.tzinfo or place).timestamp()
    except (ValueError, OverflowError):
        raise InvalidRequest(f"'{text[:80]}' is not a date such as 2030-01-31, or 2030-01-31T17:00") from None


def days(first: str, last: str, zone: str) -> tuple[float | None, float | None]:
    """From the start of one day to the end of another."""
    return read(first, zone), read(last, zone, days_later=1)
