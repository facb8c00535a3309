"""What an expression reads from the state, and how it reads it while it is evaluated."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import pydantic_core

from orchestrator_client import limits
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import numbers
from orchestrator_client.values import Json

State = Mapping[str, Json]
# A state key, and the fixed keys that lead into its value. What lies at the end is read whole, or by a computed name.
Path = tuple[str, ...]
# Whether a path that leads to nothing is a form's optional field that was left blank, and so reads as null.
IsBlank = Callable[[Path], bool]

LITERALS = {"true": True, "false": False, "null": None}


def never_blank(path: Path) -> bool:
    return False


@dataclass
class Scope:
    """One evaluation. Generators can multiply work, so it counts steps, of about a microsecond each."""

    state: State
    is_blank: IsBlank
    variables: dict[str, Json] = field(default_factory=dict)
    steps: int = 0

    def read(self, name: str) -> Json:
        if name in self.state:
            return self.state[name]
        if self.is_blank((name,)):
            return None
        raise EvaluationError(f"the state has no '{name}'; use get('{name}') for a key that may be missing")

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.EXPRESSION_STEPS:
            raise EvaluationError(
                f"it takes more than the limit of {limits.EXPRESSION_STEPS:,} steps; work the value out in a tool"
            )

    def charge_for(self, value: Json) -> Json:
        """Spends as many steps as going through the whole value takes, and returns the value."""
        if isinstance(value, str):
            self.spend(len(value) // 64)
        elif isinstance(value, list | dict):
            self.spend(size(value) // 4)
        elif isinstance(value, int | Fraction):
            self.spend(numbers.bits(value) // 32)
        return value


def size(value: Json) -> int:
    return len(pydantic_core.to_json(value, fallback=str))


def paths(tree: ast.expr) -> Iterator[Path]:
    """The paths that a valid expression reads. It uses no recursion, because a long sum is a deep tree."""
    unvisited: list[tuple[ast.AST, Path, frozenset[str]]] = [(tree, (), frozenset(LITERALS))]
    while unvisited:
        part, keys, bound = unvisited.pop()
        whole: list[ast.AST] = []
        match part:
            case ast.Name(name):
                if name not in bound:
                    yield (name, *keys)
            case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key))):
                unvisited.append((owner, (key, *keys), bound))
            case ast.Call(ast.Name("get"), [ast.Constant(str(name)), *defaults]):
                yield (name, *keys)
                whole += defaults
            case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(str(key)), *defaults]):
                unvisited.append((owner, (key, *keys), bound))
                whole += defaults
            case ast.Call(function, arguments, keywords):
                whole += [*arguments, *keywords, *([function.value] if isinstance(function, ast.Attribute) else [])]
            case ast.GeneratorExp(result, [ast.comprehension(ast.Name(name), source, tests)]):
                unvisited += [(each, (), bound | {name}) for each in [result, *tests]]
                whole.append(source)
            case _:
                whole += ast.iter_child_nodes(part)
        unvisited += [(each, (), bound) for each in whole]


def fixed_path(tree: ast.expr) -> Path | None:
    """The path of `a.b['c']`, or None for any other kind of expression."""
    match tree:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key))):
            return (*start, key) if (start := fixed_path(owner)) else None
    return None
