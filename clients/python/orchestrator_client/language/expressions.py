"""Expressions: the read-only, Python-like language of conditions and of stages' `when`.

Python parses the text. Each piece of syntax that we allow becomes a small function of the state, and any other is
refused, so nothing of the user's is ever handed to `eval`.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import operators
from orchestrator_client.values import Json

State = Mapping[str, Json]
_Term = Callable[[State], Json]

_LITERALS = {"true": True, "false": False, "null": None}
_TOO_DEEP = f"it is nested deeper than the limit of {limits.NESTING} levels"
_CALLABLE = f"len(x), get('name') and the methods {', '.join(operators.METHODS)}"
_REMEDIES: dict[type[ast.AST], str] = {
    ast.Tuple: "write a list in square brackets",
    ast.Set: "name a state key without braces, and write a list in square brackets",
    ast.BinOp: "combine conditions with `and` and `or`",
    ast.IfExp: "use `and` and `or`",
}


@dataclass(frozen=True)
class Expression:
    text: str
    names: frozenset[str]
    """The state keys that it reads."""
    _term: _Term

    def evaluate(self, state: State) -> Json:
        try:
            return self._term(state)
        except EvaluationError as error:
            raise EvaluationError(f"Cannot evaluate `{excerpt(self.text)}`: {error}") from None


@lru_cache(limits.NODES)
def parse(text: str) -> Expression:
    """Raises ValueError for anything outside the language."""
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise ValueError(f"it has {len(text):,} characters, and the limit is {limits.EXPRESSION_CHARACTERS:,}")
    compiler = _Compiler()
    term = compiler.term(_syntax_tree(text), 0)
    return Expression(text, frozenset(compiler.names), term)


def excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 120 else f"{line[:119]}…"


def _syntax_tree(text: str) -> ast.expr:
    if not text.strip():
        raise ValueError("it is empty")
    try:
        # Inside brackets, line breaks and indentation mean nothing.
        tree = ast.parse(f"[{text}\n]", mode="eval").body
    except SyntaxError as error:
        raise ValueError(_syntax_fault(text, error)) from None
    except (RecursionError, MemoryError):
        raise ValueError(_TOO_DEEP) from None
    if not isinstance(tree, ast.List) or len(tree.elts) != 1:
        raise ValueError("it must be one expression")
    return tree.elts[0]


def _syntax_fault(text: str, error: SyntaxError) -> str:
    if "'=='" in error.msg:
        return "`=` assigns, which an expression cannot do; compare with `==`"
    if "&&" in text or "||" in text or "!" in text.replace("!=", ""):
        return "it does not parse; write `and`, `or` and `not` as words"
    if "parenthes" in error.msg or "unmatched" in error.msg or "never closed" in error.msg:
        return "its brackets do not match, or are nested too deeply"
    return f"it does not parse: {error.msg.partition(' (')[0].partition('. ')[0]}"


class _Compiler:
    def __init__(self) -> None:
        self.names: set[str] = set()

    def term(self, tree: ast.expr, depth: int) -> _Term:
        if depth > limits.NESTING:
            raise ValueError(_TOO_DEEP)
        depth += 1
        match tree:
            case ast.Constant(value):
                values.check(value)
                return lambda _: value
            case ast.Name(name) if name in _LITERALS:
                return lambda _: _LITERALS[name]
            case ast.Name(name):
                self.names.add(name)
                return lambda state: _read(state, name)
            case ast.List(members):
                terms = self.terms(members, depth)
                return lambda state: _gather(terms, state)
            case ast.Attribute(owner, key):
                return self.applied(operators.member, [owner, ast.Constant(key)], depth)
            case ast.Subscript(owner, index) if not isinstance(index, ast.Slice):
                return self.applied(operators.member, [owner, index], depth)
            case ast.UnaryOp(ast.Not(), operand):
                return self.applied(lambda value: not value, [operand], depth)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                factor = ast.Constant(-1 if isinstance(sign, ast.USub) else 1)
                return self.applied(operators.signed, [factor, operand], depth)
            case ast.BinOp(op=operator) if type(operator) in operators.ARITHMETIC:
                return self.arithmetic(tree, depth)
            case ast.BoolOp(connective, operands):
                terms = self.terms(operands, depth)
                return lambda state: _first(isinstance(connective, ast.Or), terms, state)
            case ast.Compare():
                return self.comparison(tree, depth)
            case ast.Call(keywords=[]):
                return self.call(tree, depth)
        remedy = _REMEDIES.get(type(tree))
        what = "this syntax" if _is_deep(tree) else f"`{excerpt(ast.unparse(tree))}`"
        raise ValueError(f"{what} is not part of the language" + (f"; {remedy}" if remedy else ""))

    def terms(self, trees: list[ast.expr], depth: int) -> list[_Term]:
        return [self.term(tree, depth) for tree in trees]

    def applied(self, function: Callable[..., Json], arguments: list[ast.expr], depth: int) -> _Term:
        terms = self.terms(arguments, depth)
        return lambda state: function(*[term(state) for term in terms])

    def arithmetic(self, tree: ast.expr, depth: int) -> _Term:
        # Python nests `a + b + c` to the left. Flattened, a long sum is not deep.
        steps = []
        while isinstance(tree, ast.BinOp) and type(tree.op) in operators.ARITHMETIC:
            steps.append((operators.ARITHMETIC[type(tree.op)], self.term(tree.right, depth)))
            tree = tree.left
        first = self.term(tree, depth)

        def calculate(state: State) -> Json:
            result = first(state)
            for apply, term in reversed(steps):
                result = apply(result, term(state))
            return result

        return calculate

    def comparison(self, tree: ast.Compare, depth: int) -> _Term:
        for operator, other in zip(tree.ops, tree.comparators, strict=True):
            if isinstance(operator, ast.Is | ast.IsNot) and not _is_singleton(other):
                raise ValueError("`is` goes only before None, True or False; compare with `==`")
        first, *others = self.terms([tree.left, *tree.comparators], depth)
        steps = [(operators.COMPARISONS[type(op)], term) for op, term in zip(tree.ops, others, strict=True)]

        def compare(state: State) -> bool:
            left = first(state)
            for holds, term in steps:
                if not holds(left, right := term(state)):
                    return False
                left = right
            return True

        return compare

    def call(self, tree: ast.Call, depth: int) -> _Term:
        match tree.func, tree.args:
            case ast.Name("len"), [argument]:
                return self.applied(operators.length, [argument], depth)
            case ast.Name("get"), [ast.Constant(str(name)), *rest] if len(rest) <= 1:
                values.check(name)
                self.names.add(name)
                default = self.term(rest[0] if rest else ast.Constant(None), depth)
                return lambda state: state[name] if name in state else default(state)
            case ast.Name("get"), _:
                raise ValueError("get() takes a name in quotes and perhaps a default, as in get('amount', 0)")
            case ast.Attribute(owner, name), arguments if name in operators.METHODS:
                method, counts = operators.METHODS[name]
                if len(arguments) not in counts:
                    raise ValueError(f".{name}() takes {' or '.join(map(str, counts))} arguments")
                return self.applied(method, [owner, *arguments], depth)
            case ast.Name(name) | ast.Attribute(attr=name), _:
                raise ValueError(f"{name}() cannot be called like this; the language has {_CALLABLE}")
        raise ValueError(f"only {_CALLABLE} can be called")


def _is_deep(tree: ast.AST) -> bool:
    """Whether `ast.unparse`, which recurses, might run out of stack."""
    return sum(1 for _ in ast.walk(tree)) > limits.NESTING


def _is_singleton(tree: ast.expr) -> bool:
    if isinstance(tree, ast.Constant):
        return tree.value is None or isinstance(tree.value, bool)
    return isinstance(tree, ast.Name) and tree.id in _LITERALS


def _read(state: State, name: str) -> Json:
    if name not in state:
        raise EvaluationError(f"the state has no '{name}'; use get('{name}') for a key that may be missing")
    return state[name]


def _first(truth: bool, terms: list[_Term], state: State) -> Json:
    """The first value that has this truth, or else the last."""
    for term in terms:
        if bool(value := term(state)) is truth:
            break
    return value


def _gather(terms: list[_Term], state: State) -> list[Json]:
    members, size = [], 0
    for term in terms:
        members.append(term(state))
        size += values.size(members[-1])
        if size > limits.STATE_BYTES:
            raise EvaluationError(f"the list is larger than the limit of {limits.STATE_BYTES >> 20} MiB")
    return members
