"""What the expression language's operators and methods do to JSON values."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.values import Json

Binary = Callable[[Json, Json], Json]

# Every integer of this many bits has fewer digits than the limit.
_INTEGER_BITS = int((limits.INTEGER_DIGITS - 1) * math.log2(10))
_KINDS = {str: "text", bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "an object"}


def kind(value: Json) -> str:
    return _KINDS.get(type(value), "null")


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _arithmetic(symbol: str, apply: Binary) -> Binary:
    def calculate(left: Json, right: Json) -> Json:
        if not (is_number(left) and is_number(right)):
            raise EvaluationError(f"'{symbol}' takes two numbers, not {kind(left)} and {kind(right)}")
        try:
            result = apply(left, right)
        except ZeroDivisionError:
            raise EvaluationError("division by zero") from None
        except OverflowError:
            result = math.inf
        if isinstance(result, complex):
            raise EvaluationError("a negative number has no fractional power")
        if result.bit_length() > _INTEGER_BITS if isinstance(result, int) else not math.isfinite(result):
            raise EvaluationError(f"the result of '{symbol}' is too large")
        return result

    return calculate


def _power(base: Json, exponent: Json) -> Json:
    # Judged beforehand, since working out 9 ** 9 ** 9 would take hours.
    if abs(base) > 1 and exponent > _INTEGER_BITS / math.log2(abs(base)):
        raise OverflowError
    return base**exponent


def _ordering(symbol: str, apply: Binary) -> Binary:
    def compare(left: Json, right: Json) -> Json:
        if (is_number(left) and is_number(right)) or (isinstance(left, str) and isinstance(right, str)):
            return apply(left, right)
        raise EvaluationError(f"'{symbol}' compares two numbers or two texts, not {kind(left)} and {kind(right)}")

    return compare


def _equal(left: Json, right: Json) -> bool:
    return left == right and values.same(left, right)


def _is_in(member: Json, container: Json) -> bool:
    if isinstance(container, list):
        return member in container and any(_equal(member, each) for each in container)
    if isinstance(container, str | dict) and isinstance(member, str):
        return member in container
    raise EvaluationError(f"'in' cannot look for {kind(member)} in {kind(container)}")


def signed(sign: int, value: Json) -> Json:
    if not is_number(value):
        raise EvaluationError(f"a sign goes before a number, not {kind(value)}")
    return sign * value


def member(container: Json, key: Json) -> Json:
    if isinstance(container, dict) and isinstance(key, str):
        if key not in container:
            raise EvaluationError(f"the object has no key {key[:80]!r}; use .get(...) for one that may be missing")
        return container[key]
    if isinstance(container, list | str) and type(key) is int:
        if not -len(container) <= key < len(container):
            raise EvaluationError(f"the index is out of range for {kind(container)} of length {len(container)}")
        return container[key]
    raise EvaluationError(f"cannot read {values.as_text(key)[:80]!r} from {kind(container)}")


def length(value: Json) -> int:
    if not isinstance(value, str | list | dict):
        raise EvaluationError(f"len() takes text, a list or an object, not {kind(value)}")
    return len(value)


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


ARITHMETIC: dict[type[ast.operator], Binary] = {
    ast.Add: _arithmetic("+", operator.add),
    ast.Sub: _arithmetic("-", operator.sub),
    ast.Mult: _arithmetic("*", operator.mul),
    ast.Div: _arithmetic("/", operator.truediv),
    ast.FloorDiv: _arithmetic("//", operator.floordiv),
    ast.Mod: _arithmetic("%", operator.mod),
    ast.Pow: _arithmetic("**", _power),
}
COMPARISONS: dict[type[ast.cmpop], Binary] = {
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.Lt: _ordering("<", operator.lt),
    ast.LtE: _ordering("<=", operator.le),
    ast.Gt: _ordering(">", operator.gt),
    ast.GtE: _ordering(">=", operator.ge),
    ast.In: _is_in,
    ast.NotIn: lambda left, right: not _is_in(left, right),
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
# Each method, and how many arguments it may be given.
METHODS: dict[str, tuple[Callable[..., Json], tuple[int, ...]]] = {
    "get": (_get, (1, 2)),
    "lower": (_on_text(str.lower), (0,)),
    "upper": (_on_text(str.upper), (0,)),
    "strip": (_on_text(_strip), (0, 1)),
    "startswith": (_on_text(str.startswith), (1,)),
    "endswith": (_on_text(str.endswith), (1,)),
}
