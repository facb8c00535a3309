"""Text that was typed in a form, as the value that it stands for. A value is stored as it was typed, or refused."""

import json
import re
from decimal import Decimal

from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import Json, JsonObject

_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)\.?|(0|[1-9]\d*)?\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
# Much of the world writes twelve thousand as 12.000.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.000", re.ASCII)
_LONGEST_NUMBER = 400


def text(typed: str) -> str:
    """A single line loses the spaces and line breaks around it, which a stray Enter or a phone's keyboard adds."""
    line = typed.strip()
    return typed if "\n" in line else line


def number(label: str, typed: str, *, whole: bool) -> int | float:
    if len(typed) > _LONGEST_NUMBER or not _NUMBER.fullmatch(typed):
        raise InvalidRequest(f"{label} must be a number such as 1250.5, with no commas, spaces, units or leading zeros")
    if _THOUSANDS.fullmatch(typed):
        raise InvalidRequest(f"{label} could mean {typed[:-4]} or {typed.replace('.', '')}; type it without the point")
    exact = Decimal(typed)
    if typed.lstrip("+-").isdigit() or (whole and exact == int(exact)):
        return int(exact)
    return _exact_float(label, typed)


def json_value(label: str, typed: str) -> Json:
    try:
        value = values.parse(typed)
    except values.NotJson as fault:
        raise InvalidRequest(f"{label} is refused: {fault}") from None
    json.loads(typed, parse_float=lambda digits: _exact_float(label, digits))
    return value


def json_object(label: str, typed: str) -> JsonObject:
    value = json_value(label, typed.strip() or "{}")
    if not isinstance(value, dict):
        raise InvalidRequest(f'{label} must be a JSON object, such as {{"amount": 50}}')
    return value


def _exact_float(label: str, digits: str) -> float:
    stored = float(digits)
    try:
        exact = Decimal(repr(stored)) == Decimal(digits)
    except ArithmeticError:  # An exponent beyond what Decimal holds.
        exact = False
    if not exact:
        raise InvalidRequest(f"{label}: {digits[:60]} cannot be stored exactly. Use at most 15 digits")
    return stored
