"""Durations: a number of seconds, or text such as `30m`, `4h`, `2d` or `1h30m`."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer, TypeAdapter

from orchestrator_client import limits

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?) ?([dhms]) ?"


def _read(value: object) -> object:
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    if not re.fullmatch(f"(?:{_PART})+", value):
        raise ValueError(f"{value[:80]!r} is not a duration; give seconds, or text such as 30m, 4h or 2d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, value))


def in_words(seconds: float) -> str:
    """`5400` as `1h 30m`."""
    parts = []
    for unit, length in _UNITS.items():
        amount = round(seconds, 3) if unit == "s" else seconds // length
        seconds -= amount * length
        if amount:
            parts.append(f"{amount:g}{unit}")
    return " ".join(parts) or "0s"


def roughly(seconds: float) -> str:
    """In its two largest units."""
    return " ".join(in_words(round(seconds)).split()[:2])


def _plain(seconds: float) -> int | float:
    return int(seconds) if seconds == int(seconds) else seconds


# A default of 300 and a written `5m` must be stored alike, or saving an export would make a new version.
_WHOLE_IF_POSSIBLE = PlainSerializer(_plain)
_TEXT_OR_NUMBER = BeforeValidator(_read, json_schema_input_type=float | str)
Seconds = Annotated[float, Field(ge=0, le=limits.DURATION_SECONDS, strict=True), _TEXT_OR_NUMBER, _WHOLE_IF_POSSIBLE]
PositiveSeconds = Annotated[
    float, Field(gt=0, le=limits.DURATION_SECONDS, strict=True), _TEXT_OR_NUMBER, _WHOLE_IF_POSSIBLE
]


def parse(duration: float | str) -> float:
    """In seconds. Raises ValueError."""
    return TypeAdapter[float](Seconds).validate_python(duration)
