"""The expression language's functions, and the methods of texts and objects."""

import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import numbers, operators, times
from orchestrator_client.language.comparisons import in_order, kind, remedy, shown, truth
from orchestrator_client.language.times import Instant
from orchestrator_client.values import Json

_NO_DEFAULT = object()
_MOST_PLACES = 100


def as_json(value: Json) -> Json:
    """Converts a result to JSON. Inside the language, values may also be fractions and instants."""
    if isinstance(value, Fraction):
        try:
            return float(value)
        except OverflowError:
            raise EvaluationError("the result is too large") from None
    if isinstance(value, Instant):
        return value.text
    return [as_json(each) for each in value] if isinstance(value, list) else value


def number(value: Json) -> Json:
    if numbers.is_number(value):
        return value
    if not isinstance(value, str) or (numeral := numbers.numeral(value)) is None:
        what = f"the text {shown(value)}" if isinstance(value, str) else kind(value)
        raise EvaluationError(f"number() takes a number or a plain numeral such as 10000.00, not {what}")
    try:
        return numbers.of_decimal(numeral)
    except OverflowError:
        raise EvaluationError(f"a number must have fewer than {limits.INTEGER_DIGITS:,} digits") from None


def text(value: Json) -> str:
    return numbers.as_text(value) if isinstance(value, Fraction) else values.as_text(as_json(value))


def time(value: Json) -> Instant:
    if isinstance(value, Instant):
        return value
    instant = times.read(value) if isinstance(value, str) else None
    if instant is None or not (instant.has_zone or instant.is_date):
        what = f"the text {shown(value)}" if isinstance(value, str) else kind(value)
        raise EvaluationError(f"a time must be a date or have a zone, as 2027-01-31T09:00:00Z does; this is {what}")
    return instant


def _length(value: Json) -> int:
    if not isinstance(value, str | list | dict):
        raise EvaluationError(f"len() takes text, a list or an object, not {kind(value)}")
    return len(value)


def _exact(name: str, value: Json) -> numbers.Exact:
    if not numbers.is_number(value):
        raise EvaluationError(f"{name}() works on numbers, not {kind(value)}{remedy(value)}")
    return numbers.exact(value)


def _round(value: Json, places: Json = 0) -> Json:
    if type(places) is not int or abs(places) > _MOST_PLACES:
        raise EvaluationError(f"round() takes a whole number of places, up to {_MOST_PLACES}")
    return operators.calculated("round()", numbers.rounded, _exact("round", value), places)


def _sum(members: Iterable[Json], start: Json = 0) -> Json:
    total = _exact("sum", start)
    for each in members:
        total = operators.calculated("sum()", operator.add, total, _exact("sum", each))
    return total


def _extreme(name: str, beats: Callable[[Json, Json], bool]) -> Callable[..., Json]:
    def find(members: Iterable[Json], default: Json = _NO_DEFAULT) -> Json:
        rest = iter(members)
        best = next(rest, default)
        if best is _NO_DEFAULT:
            raise EvaluationError(f"{name}() was given an empty list; say what it gives then, as in default=0")
        for each in rest:
            if beats(*in_order(f"{name}()", each, best)):
                best = each
        return best

    return find


def _get(container: Json, key: Json, default: Json = None) -> Json:
    if not (isinstance(container, dict) and isinstance(key, str)):
        raise EvaluationError(f".get() takes an object and a key as text, not {kind(container)} and {kind(key)}")
    return container.get(key, default)


def _strip(text: str, characters: str | None = None) -> str:
    # Python searches `characters` afresh for each one that it strips, so repeats would make this quadratic.
    return text.strip(characters and "".join(set(characters)))


def _on_text(method: Callable[..., Any]) -> Callable[..., Json]:
    def call(*arguments: Json) -> Json:
        for each in arguments:
            if not isinstance(each, str):
                raise EvaluationError(f".{method.__name__.lstrip('_')}() works on text, not {kind(each)}")
        return method(*arguments)

    return call


# Each function or method, and how many arguments it may be given.
Table = dict[str, tuple[Callable[..., Json], tuple[int, ...]]]

FUNCTIONS: Table = {
    "len": (_length, (1,)),
    "number": (number, (1,)),
    "text": (text, (1,)),
    "time": (time, (1,)),
    "abs": (lambda value: numbers.bounded(abs(Fraction(_exact("abs", value)))), (1,)),
    "round": (_round, (1, 2)),
}
# The first argument of these is a list or a generator.
AGGREGATES: Table = {
    "min": (_extreme("min", operator.lt), (1,)),
    "max": (_extreme("max", operator.gt), (1,)),
    "sum": (_sum, (1, 2)),
    "any": (lambda members: any(map(truth, members)), (1,)),
    "all": (lambda members: all(map(truth, members)), (1,)),
}
METHODS: Table = {
    "get": (_get, (1, 2)),
    "lower": (_on_text(str.lower), (0,)),
    "upper": (_on_text(str.upper), (0,)),
    "strip": (_on_text(_strip), (0, 1)),
    "startswith": (_on_text(str.startswith), (1,)),
    "endswith": (_on_text(str.endswith), (1,)),
}
