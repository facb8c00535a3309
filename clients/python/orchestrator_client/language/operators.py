"""What the expression language's operators do to values."""

import ast
import operator
from collections.abc import Callable
from fractions import Fraction

from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import comparisons, numbers
from orchestrator_client.language.comparisons import kind, remedy, shown
from orchestrator_client.language.numbers import Exact, exact, is_number
from orchestrator_client.values import Json

Binary = Callable[[Json, Json], Json]


def calculated(name: str, apply: Binary, left: Exact, right: Exact) -> Exact:
    try:
        return numbers.bounded(apply(left, right))
    except ZeroDivisionError:
        raise EvaluationError("division by zero") from None
    except OverflowError:
        raise EvaluationError(f"the result of {name} is too large") from None


def _arithmetic(symbol: str, apply: Binary) -> Binary:
    def calculate(left: Json, right: Json) -> Json:
        if not (is_number(left) and is_number(right)):
            raise EvaluationError(
                f"'{symbol}' takes two numbers, not {kind(left)} and {kind(right)}{remedy(left, right)}"
            )
        return calculated(f"'{symbol}'", apply, exact(left), exact(right))

    return calculate


def _ordering(symbol: str, apply: Binary) -> Binary:
    return lambda left, right: apply(*comparisons.in_order(symbol, left, right))


def _is_in(member: Json, container: Json) -> bool:
    if isinstance(container, list):
        return comparisons.is_among(member, container)
    if isinstance(container, str | dict) and isinstance(member, str):
        return member in container
    raise EvaluationError(f"'in' cannot look for {kind(member)} in {kind(container)}")


def signed(sign: int, value: Json) -> Json:
    if not is_number(value):
        raise EvaluationError(f"a sign goes before a number, not {kind(value)}{remedy(value)}")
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
    what = shown(key) if isinstance(key, str) or is_number(key) else kind(key)
    raise EvaluationError(f"cannot read {what} from {kind(container)}")


ARITHMETIC: dict[type[ast.operator], Binary] = {
    ast.Add: _arithmetic("+", operator.add),
    ast.Sub: _arithmetic("-", operator.sub),
    ast.Mult: _arithmetic("*", operator.mul),
    ast.Div: _arithmetic("/", Fraction),
    ast.FloorDiv: _arithmetic("//", operator.floordiv),
    ast.Mod: _arithmetic("%", operator.mod),
    ast.Pow: _arithmetic("**", numbers.power),
}
COMPARISONS: dict[type[ast.cmpop], Binary] = {
    ast.Eq: comparisons.equal,
    ast.NotEq: lambda left, right: not comparisons.equal(left, right),
    ast.Lt: _ordering("<", operator.lt),
    ast.LtE: _ordering("<=", operator.le),
    ast.Gt: _ordering(">", operator.gt),
    ast.GtE: _ordering(">=", operator.ge),
    ast.In: _is_in,
    ast.NotIn: lambda left, right: not _is_in(left, right),
    ast.Is: comparisons.identical,
    ast.IsNot: lambda left, right: not comparisons.identical(left, right),
}
