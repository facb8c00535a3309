"""Turns each piece of syntax that the expression language allows into a small function, and refuses any other."""

import ast
from collections.abc import Callable, Iterator
from decimal import Decimal

from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import numbers, operators, reads
from orchestrator_client.language.comparisons import kind, truth
from orchestrator_client.language.functions import AGGREGATES, FUNCTIONS, METHODS
from orchestrator_client.language.reads import LITERALS, Scope
from orchestrator_client.values import Json

Term = Callable[[Scope], Json]

TOO_DEEP = f"it is nested deeper than the limit of {limits.NESTING} levels"
_CALLABLE = f"the functions {', '.join([*FUNCTIONS, *AGGREGATES])} and get, and the methods {', '.join(METHODS)}"
_GENERATOR = f"a generator goes inside one of {', '.join(AGGREGATES)}, as in sum(line.amount for line in lines)"
_REMEDIES: dict[type[ast.AST], str] = {
    ast.Tuple: "write a list in square brackets",
    ast.Set: "name a state key without braces, and write a list in square brackets",
    ast.BinOp: "combine conditions with `and` and `or`",
    ast.IfExp: "use `and` and `or`",
    ast.GeneratorExp: _GENERATOR,
    ast.ListComp: _GENERATOR,
}
# These take the same time however large their argument is.
_CONSTANT_TIME = (operators.member, FUNCTIONS["len"][0], METHODS["get"][0])
_STEPS_OF_A_POWER = 200


def excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 120 else f"{line[:119]}…"


class Compiler:
    def __init__(self, source: str) -> None:
        self._source = source
        # The variables of the generators around the term that is being compiled.
        self._bound: list[str] = []

    def term(self, tree: ast.expr, depth: int) -> Term:
        if depth > limits.NESTING:
            raise ValueError(TOO_DEEP)
        depth += 1
        match tree:
            case ast.Constant(value):
                values.check(value)
                constant = self._as_written(tree, value) if isinstance(value, float) else value
                return lambda _: constant
            case ast.Name(name) if name in LITERALS:
                return lambda _: LITERALS[name]
            case ast.Name(name) if name in self._bound:
                return lambda scope: scope.variables[name]
            case ast.Name(name):
                return lambda scope: scope.read(name)
            case ast.List(members):
                terms = self._terms(members, depth)
                return lambda scope: _build_list(terms, scope)
            case ast.Attribute(owner, key):
                return self._member(tree, owner, ast.Constant(key), depth)
            case ast.Subscript(owner, index) if not isinstance(index, ast.Slice):
                return self._member(tree, owner, index, depth)
            case ast.UnaryOp(ast.Not(), operand):
                term = self.term(operand, depth)
                return lambda scope: not _truth(term(scope), scope)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                factor = ast.Constant(-1 if isinstance(sign, ast.USub) else 1)
                return self._applied(operators.signed, [factor, operand], depth)
            case ast.BinOp(op=operator) if type(operator) in operators.ARITHMETIC:
                return self._arithmetic(tree, depth)
            case ast.BoolOp(connective, operands):
                terms = self._terms(operands, depth)
                return lambda scope: _short_circuit(isinstance(connective, ast.Or), terms, scope)
            case ast.Compare():
                return self._comparison(tree, depth)
            case ast.Call(ast.Name(name)) if name in AGGREGATES:
                return self._aggregate(name, tree, depth)
            case ast.Call(keywords=[]):
                return self._call(tree, depth)
        remedy = _REMEDIES.get(type(tree))
        # `ast.unparse` recurses, and might run out of stack.
        what = "this syntax" if _nodes(tree) > limits.NESTING else f"`{excerpt(ast.unparse(tree))}`"
        raise ValueError(f"{what} is not part of the language" + (f"; {remedy}" if remedy else ""))

    def _terms(self, trees: list[ast.expr], depth: int) -> list[Term]:
        return [self.term(tree, depth) for tree in trees]

    def _as_written(self, tree: ast.expr, value: float) -> Json:
        """Reads the number again from the source text, since Python's float keeps only 17 digits."""
        try:
            written = numbers.of_decimal(Decimal(ast.get_source_segment(self._source, tree) or value))
        except ArithmeticError:
            raise ValueError(f"a number must have fewer than {limits.INTEGER_DIGITS:,} digits") from None
        return value if numbers.exact(value) == written else written

    def _applied(self, function: Callable[..., Json], arguments: list[ast.expr], depth: int) -> Term:
        terms = self._terms(arguments, depth)
        if function in _CONSTANT_TIME:
            return lambda scope: function(*[term(scope) for term in terms])
        return lambda scope: function(*[scope.charge_for(term(scope)) for term in terms])

    def _member(self, tree: ast.expr, owner: ast.expr, index: ast.expr, depth: int) -> Term:
        container_of, key_of = self._terms([owner, index], depth)
        path = reads.fixed_path(tree)
        if path is None or path[0] in self._bound:
            return lambda scope: operators.member(container_of(scope), key_of(scope))

        def read(scope: Scope) -> Json:
            container = container_of(scope)
            blank = isinstance(container, dict) and path[-1] not in container and scope.is_blank(path)
            return None if blank else operators.member(container, path[-1])

        return read

    def _arithmetic(self, tree: ast.expr, depth: int) -> Term:
        # Python nests `a + b + c` to the left. Flattened, a long sum is not deep.
        steps = []
        while isinstance(tree, ast.BinOp) and type(tree.op) in operators.ARITHMETIC:
            cost = _STEPS_OF_A_POWER if isinstance(tree.op, ast.Pow) else 1
            steps.append((operators.ARITHMETIC[type(tree.op)], cost, self.term(tree.right, depth)))
            tree = tree.left
        first = self.term(tree, depth)

        def calculate(scope: Scope) -> Json:
            result = first(scope)
            for apply, cost, term in reversed(steps):
                scope.spend(cost)
                result = apply(scope.charge_for(result), scope.charge_for(term(scope)))
            return result

        return calculate

    def _comparison(self, tree: ast.Compare, depth: int) -> Term:
        for operator, other in zip(tree.ops, tree.comparators, strict=True):
            if isinstance(operator, ast.Is | ast.IsNot) and not _is_singleton(other):
                raise ValueError("`is` goes only before None, True or False; compare with `==`")
        first, *others = self._terms([tree.left, *tree.comparators], depth)
        steps = [(type(op), term) for op, term in zip(tree.ops, others, strict=True)]

        def compare(scope: Scope) -> bool:
            left = first(scope)
            for operator, term in steps:
                right = term(scope)
                # Looking for a key in an object, or comparing with null, goes through neither value.
                if right is not None and not (operator in (ast.In, ast.NotIn) and isinstance(right, dict)):
                    scope.charge_for(left)
                    scope.charge_for(right)
                if not operators.COMPARISONS[operator](left, right):
                    return False
                left = right
            return True

        return compare

    def _call(self, tree: ast.Call, depth: int) -> Term:
        match tree.func, tree.args:
            case ast.Name("get"), [ast.Constant(str(name)), *rest] if len(rest) <= 1:
                values.check(name)
                default = self.term(rest[0] if rest else ast.Constant(None), depth)
                return lambda scope: scope.state[name] if name in scope.state else default(scope)
            case ast.Name("get"), _:
                raise ValueError("get() takes a name in quotes and perhaps a default, as in get('amount', 0)")
            case ast.Name(name), arguments if name in FUNCTIONS:
                _check_count(name, FUNCTIONS[name][1], arguments)
                return self._applied(FUNCTIONS[name][0], arguments, depth)
            case ast.Attribute(owner, name), arguments if name in METHODS:
                _check_count(f".{name}", METHODS[name][1], arguments)
                return self._applied(METHODS[name][0], [owner, *arguments], depth)
            case ast.Name(name) | ast.Attribute(attr=name), _:
                raise ValueError(f"{name}() cannot be called like this; the language has {_CALLABLE}")
        raise ValueError(f"only {_CALLABLE} can be called")

    def _aggregate(self, name: str, tree: ast.Call, depth: int) -> Term:
        (function, counts), extreme = AGGREGATES[name], name in ("min", "max")
        if [each.arg for each in tree.keywords] not in ([], ["default"] if extreme else []):
            raise ValueError(f"{name}() takes no named argument" + (" but `default`" if extreme else ""))
        arguments: list[ast.expr] = [ast.List(tree.args)] if extreme and len(tree.args) > 1 else tree.args
        _check_count(name, counts, arguments)
        members = self._members(name, arguments[0], depth)
        others = self._terms([*arguments[1:], *(each.value for each in tree.keywords)], depth)
        return lambda scope: function(map(scope.charge_for, members(scope)), *[term(scope) for term in others])

    def _members(self, name: str, tree: ast.expr, depth: int) -> Callable[[Scope], Iterator[Json]]:
        match tree:
            case ast.GeneratorExp(result, [ast.comprehension(ast.Name(variable), source, tests, is_async=0)]):
                if variable in [*LITERALS, *self._bound]:
                    raise ValueError(f"the name '{variable}' is taken; give the generator's variable another")
            case ast.GeneratorExp():
                raise ValueError("a generator has one `for` with one name, as in sum(line.amount for line in lines)")
            case _:
                whole = self.term(tree, depth)
                return lambda scope: _iterate(name, whole(scope), scope, 1)
        list_of, cost = self.term(source, depth + 1), _nodes(tree) // 2
        self._bound.append(variable)
        result_of, *tests_of = self._terms([result, *tests], depth + 1)
        self._bound.pop()

        def generate(scope: Scope) -> Iterator[Json]:
            for member in _iterate(name, list_of(scope), scope, cost):
                scope.variables[variable] = member
                if all(_truth(test(scope), scope) for test in tests_of):
                    yield result_of(scope)

        return generate


def _iterate(name: str, members: Json, scope: Scope, cost: int) -> Iterator[Json]:
    if not isinstance(members, list):
        raise EvaluationError(f"{name}() goes through a list, not {kind(members)}")
    for member in members:
        scope.spend(cost)
        yield member


def _check_count(name: str, counts: tuple[int, ...], arguments: list[ast.expr]) -> None:
    if len(arguments) not in counts:
        raise ValueError(f"{name}() takes {' or '.join(map(str, counts))} argument{'' if counts == (1,) else 's'}")


def _nodes(tree: ast.AST) -> int:
    return sum(1 for _ in ast.walk(tree))


def _is_singleton(tree: ast.expr) -> bool:
    if isinstance(tree, ast.Constant):
        return tree.value is None or isinstance(tree.value, bool)
    return isinstance(tree, ast.Name) and tree.id in LITERALS


def _truth(value: Json, scope: Scope) -> bool:
    return truth(scope.charge_for(value) if isinstance(value, str) else value)


def _short_circuit(wanted: bool, terms: list[Term], scope: Scope) -> Json:
    """The first value that has this truth, or else the last."""
    for term in terms[:-1]:
        if _truth(value := term(scope), scope) is wanted:
            return value
    return terms[-1](scope)


def _build_list(terms: list[Term], scope: Scope) -> list[Json]:
    members, size = [], 0
    for term in terms:
        members.append(term(scope))
        size += reads.size(members[-1])
        if size > limits.STATE_BYTES:
            raise EvaluationError(f"the list is larger than the limit of {limits.STATE_BYTES >> 20} MiB")
    scope.spend(size // 64)
    return members
