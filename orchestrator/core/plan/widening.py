"""Proves that one `when` holds wherever another does. Where it cannot prove that, it answers no."""

import ast
from decimal import Decimal
from typing import Any

# For each ordering: 1 if it holds more often as its left side grows, and whether it admits equality.
_ORDERINGS = {ast.Gt: (1, False), ast.GtE: (1, True), ast.Lt: (-1, False), ast.LtE: (-1, True)}
# Where two expressions differ in shape, each part of one may be tried against each part of the other.
_MOST_PAIRS = 250_000
_Comprehension = ast.GeneratorExp | ast.ListComp


def is_wider(before: str | None, after: str | None) -> bool:
    """Whether a stage with the `when` `after` applies to every run that it applied to with `before`."""
    if before is None or after is None:
        return after is None
    trees = _parse(before), _parse(after)
    old, new = ([type(node) for node in ast.walk(tree)] for tree in trees)
    return (old == new or len(old) * len(new) <= _MOST_PAIRS) and _implies(*trees)


def _parse(text: str) -> ast.expr:
    source = f"({text}\n)"
    tree = ast.parse(source, mode="eval").body
    for node in ast.walk(tree):
        # Two numerals can differ in more digits than a float has.
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            exact: Any = Decimal(ast.get_source_segment(source, node) or "")
            node.value = exact
    return tree


def _same(one: ast.AST, other: ast.AST) -> bool:
    return ast.dump(one) == ast.dump(other)


def _implies(one: ast.expr, other: ast.expr) -> bool:
    if _same(one, other):
        return True
    match one, other:
        case ast.BoolOp(), ast.BoolOp() if type(one.op) is type(other.op) and len(one.values) == len(other.values):
            return all(map(_implies, one.values, other.values))
        case ast.BoolOp(op=ast.Or()), _:
            return all(_implies(each, other) for each in one.values)
        case _, ast.BoolOp(op=ast.And()):
            return all(_implies(one, each) for each in other.values)
        case _, ast.BoolOp(op=ast.Or()):
            return any(_implies(one, each) for each in other.values)
        case ast.BoolOp(op=ast.And()), _:
            return any(_implies(each, other) for each in one.values)
        case ast.UnaryOp(op=ast.Not()), ast.UnaryOp(op=ast.Not()):
            return _implies(other.operand, one.operand)
        case ast.IfExp(), ast.IfExp() if _same(one.test, other.test):
            return _implies(one.body, other.body) and _implies(one.orelse, other.orelse)
        case ast.Compare(), ast.Compare() if len(one.ops) == len(other.ops):
            return all(map(_comparison_implies, _links(one), _links(other)))
    for name in ("any", "all"):
        if (narrow := _argument(one, name)) and (wide := _argument(other, name)):
            items = _keeps_no_more(narrow, wide) if name == "any" else _keeps_no_more(wide, narrow)
            return items and _implies(narrow.elt, wide.elt)
    return False


def _links(chain: ast.Compare) -> list[tuple[ast.expr, ast.cmpop, ast.expr]]:
    return list(zip([chain.left, *chain.comparators], chain.ops, chain.comparators, strict=False))


def _comparison_implies(one: tuple[ast.expr, ast.cmpop, ast.expr], other: tuple[ast.expr, ast.cmpop, ast.expr]) -> bool:
    (left, op, right), (new_left, new_op, new_right) = one, other
    if type(op) not in _ORDERINGS or type(new_op) not in _ORDERINGS:
        return all(map(_same, one, other))
    (direction, equal), (new_direction, new_equal) = _ORDERINGS[type(op)], _ORDERINGS[type(new_op)]
    if direction != new_direction or (equal and not new_equal):
        return False
    if direction > 0:
        return _at_most(left, new_left) and _at_most(new_right, right)
    return _at_most(new_left, left) and _at_most(right, new_right)


def _at_most(one: ast.expr, other: ast.expr) -> bool:
    """Whether the first value is never greater than the second."""
    if _same(one, other):
        return True
    if (low := _number(one)) is not None and (high := _number(other)) is not None:
        return low <= high
    match one, other:
        case ast.UnaryOp(op=ast.USub()), ast.UnaryOp(op=ast.USub()):
            return _at_most(other.operand, one.operand)
        case ast.IfExp(), ast.IfExp() if _same(one.test, other.test):
            return _at_most(one.body, other.body) and _at_most(one.orelse, other.orelse)
        case ast.BinOp(), ast.BinOp() if type(one.op) is type(other.op):
            return _result_at_most(one, other)
        case ast.Call(func=ast.Name(id="min" | "max")), ast.Call() if _same(one.func, other.func):
            alike = len(one.args) == len(other.args) and not (one.keywords or other.keywords)
            return alike and all(map(_at_most, one.args, other.args))
    fewer, more = _argument(one, "len"), _argument(other, "len")
    return bool(fewer and more and _keeps_no_more(fewer, more))


def _result_at_most(one: ast.BinOp, other: ast.BinOp) -> bool:
    def is_same_positive(factor: ast.expr, new_factor: ast.expr) -> bool:
        return _same(factor, new_factor) and (_number(factor) or 0) > 0

    if isinstance(one.op, ast.Add):
        return _at_most(one.left, other.left) and _at_most(one.right, other.right)
    if isinstance(one.op, ast.Sub):
        return _at_most(one.left, other.left) and _at_most(other.right, one.right)
    if isinstance(one.op, ast.Mult | ast.Div) and is_same_positive(one.right, other.right):
        return _at_most(one.left, other.left)
    return isinstance(one.op, ast.Mult) and is_same_positive(one.left, other.left) and _at_most(one.right, other.right)


def _number(node: ast.expr) -> int | Decimal | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        number = _number(node.operand)
        return number.copy_negate() if isinstance(number, Decimal) else number and -number
    value: Any = node.value if isinstance(node, ast.Constant) else None
    return value if type(value) in (int, Decimal) else None


def _argument(node: ast.expr, function: str) -> _Comprehension | None:
    """The comprehension in a call such as `any(... for ...)`."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[ast.GeneratorExp() | ast.ListComp() as only], keywords=[]):
            return only if name == function else None
    return None


def _keeps_no_more(one: _Comprehension, other: _Comprehension) -> bool:
    """Whether the second goes over every item that the first does."""
    return len(one.generators) == len(other.generators) and all(
        _same(narrow.target, wide.target)
        and _same(narrow.iter, wide.iter)
        and len(narrow.ifs) == len(wide.ifs)
        and all(map(_implies, narrow.ifs, wide.ifs))
        for narrow, wide in zip(one.generators, other.generators, strict=True)
    )
