"""Order, equality and truth. Where a text could be read in two ways, these fail instead of choosing one."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from orchestrator_client import values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import numbers, times
from orchestrator_client.language.numbers import exact, is_number
from orchestrator_client.language.times import Instant
from orchestrator_client.values import Json

_KINDS = {str: "text", bool: "a boolean", list: "a list", dict: "an object", Instant: "a time"}
_FALSE_WORDS = ("false", "no", "off", "null")
# How much of a text is looked at to tell whether it is an amount, a date or a boolean.
_INSPECTED_CHARACTERS = 100
# Digits with separators, once the currency signs are gone: `10,000.00`, `US 900`, `(5)`, `31/01/2027`.
_FORMATTED_NUMBER = re.compile(r"[-+\u2212(\s]*+(?:[A-Z]{3}\s)?[-.,\s]*+\d[-\d.,:/'\u2019_\s]*+[%)]?\s*+(?:[A-Z]{3})?")
_LOOKS_LIKE_A_TIME = re.compile(r"\d{4}-\d\d?-\d\d?[Tt ]|\d\d?:\d\d")
# Two texts of one of these shapes have the same order as text as they have in time.
_SORTABLE = [re.compile(shape, re.ASCII) for shape in (r"\d\d:\d\d", r"\d\d:\d\d:\d\d", r"\d{4}-\d\d")]


def kind(value: Json) -> str:
    return "a number" if is_number(value) else _KINDS.get(type(value), "null")


def shown(value: Json) -> str:
    """A text or a number, as a message quotes it."""
    if isinstance(value, Fraction):
        return numbers.as_text(value)[:80]
    return values.dumps(value[:80]) if isinstance(value, str) else values.as_text(value)[:80]


def remedy(*operands: Json) -> str:
    """The end of a message about operands of the wrong kind, where one is text that could be converted."""
    for text in (each for each in operands if isinstance(each, str)):
        if numbers.numeral(text) is not None:
            return f"; convert the text {shown(text)} with number(...)"
        if times.read(text):
            return f"; convert the text {shown(text)} with time(...)"
    return ""


def truth(value: Json) -> bool:
    if isinstance(value, str) and (value.strip().lower() in _FALSE_WORDS or numbers.numeral(value) == 0):
        raise EvaluationError(
            f"the text {shown(value)} would count as true, as any text does that is not empty; "
            "send true or false without quotes, or compare the text with `==`"
        )
    return bool(value)


def in_order(symbol: str, left: Json, right: Json) -> tuple[Json, Json]:
    """Converts both operands so that Python's `<` gives the intended order, such as numerals by their value."""
    if is_number(left) and is_number(right):
        return (left, right) if type(left) is type(right) else (exact(left), exact(right))
    if isinstance(left, Instant) and isinstance(right, Instant):
        return left, right
    if isinstance(left, str) and isinstance(right, str):
        return _texts_in_order(symbol, left, right)
    raise EvaluationError(
        f"'{symbol}' compares two numbers, two texts or two times, not {kind(left)} and {kind(right)}"
        + remedy(left, right)
    )


def _texts_in_order(symbol: str, left: str, right: str) -> tuple[Json, Json]:
    amounts = numbers.numeral(left), numbers.numeral(right)
    if None not in amounts:
        return amounts
    first, second = times.read(left), times.read(right)
    if first and second and first.has_zone == second.has_zone:
        return first, second
    if first and second:
        cause = "only one of them has a time zone; give both a zone, or use time(...) to read a date as midnight UTC"
    elif any(shape.fullmatch(left) and shape.fullmatch(right) for shape in _SORTABLE):
        return left, right
    elif amounts != (None, None) or _is_formatted_number(left) or _is_formatted_number(right):
        cause = (
            "their order as text may not be that of their values; "
            "write both as plain numbers such as 10000.00, or both as times such as 2027-01-31T09:00:00Z"
        )
    else:
        return left, right
    raise EvaluationError(f"'{symbol}' cannot compare {shown(left)} and {shown(right)}, since {cause}")


def _is_formatted_number(text: str) -> bool:
    text = text[:_INSPECTED_CHARACTERS].strip()
    signs = "".join("$" if unicodedata.category(each) == "Sc" else each for each in text)
    return bool(_FORMATTED_NUMBER.fullmatch(re.sub(r"[A-Z]{0,3}\$", "", signs)) or _LOOKS_LIKE_A_TIME.match(text))


def equal(left: Json, right: Json) -> bool:
    return is_among(left, [right])


def is_among(value: Json, members: list[Json]) -> bool:
    doubts: list[tuple[str, Json]] = []
    for member in members:
        found: list[tuple[str, Json]] = []
        if _may_be_equal(value, member, found):
            if not found:
                return True
            doubts = doubts or found
    if doubts:
        raise _ambiguity_error(*doubts[0])
    return False


def identical(value: Json, singleton: bool | None) -> bool:
    if isinstance(value, str) and _spells(value, singleton):
        raise _ambiguity_error(value, singleton)
    return value is singleton


def _may_be_equal(left: Json, right: Json, doubts: list[tuple[str, Json]]) -> bool:
    """Whether they are equal if a text such as "5" counts as 5. Each pair that needs that is added to `doubts`."""
    if isinstance(left, str) != isinstance(right, str):
        text, other = (left, right) if isinstance(left, str) else (right, left)
        doubts.append((text, other))
        return _spells(text, other)
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_may_be_equal(left[key], right[key], doubts) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(_may_be_equal(*pair, doubts) for pair in zip(left, right, strict=True))
    if type(left) is type(right):
        return bool(left == right)
    return is_number(left) and is_number(right) and exact(left) == exact(right)


def _spells(text: str, other: Json) -> bool:
    if isinstance(other, bool):
        return len(text) <= _INSPECTED_CHARACTERS and text.strip().lower() == str(other).lower()
    if isinstance(other, Instant):
        return times.read(text) == other
    if not is_number(other):
        return False
    if (value := numbers.numeral(text)) is not None:
        return value == exact(other)
    return len(text) <= _INSPECTED_CHARACTERS and any(each == exact(other) for each in _possible_values(text))


@lru_cache(16)
def _possible_values(text: str) -> list[Decimal | None]:
    """What a text such as `1.000,50` may mean: either the point or the comma may set off the decimals."""
    digits = (re.sub(r"[^-0-9.]", "", text), re.sub(r"[^-0-9,]", "", text).replace(",", "."))
    return list(map(numbers.numeral, digits)) if _is_formatted_number(text) else []


def _ambiguity_error(text: str, other: Json) -> EvaluationError:
    if isinstance(other, bool):
        advice = "send true or false without quotes, or compare text(...) with a text"
    else:
        advice = f"convert one side with {'time' if isinstance(other, Instant) else 'number'}(...) or text(...)"
    return EvaluationError(f"the text {shown(text)} is compared with {kind(other)} that it spells; {advice}")
