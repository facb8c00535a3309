"""Expressions: the read-only, Python-like language of conditions and of stages' `when`.

Python parses the text and `compiler` makes a function of it, so nothing of the user's is ever handed to `eval`.
"""

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from orchestrator_client import limits
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import comparisons, functions, reads
from orchestrator_client.language.compiler import TOO_DEEP, Compiler, Term, excerpt
from orchestrator_client.language.reads import IsBlank, Path, Scope, State, never_blank
from orchestrator_client.values import Json

__all__ = ["Expression", "State", "excerpt", "is_two_way", "parse"]

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Expression:
    text: str
    names: frozenset[str]
    """The state keys that it reads."""
    paths: frozenset[Path]
    """How far into each of those keys it reads by fixed names."""
    _term: Term

    def evaluate(self, state: State, is_blank: IsBlank = never_blank) -> Json:
        return self._as(functions.as_json, state, is_blank)

    def holds(self, state: State, is_blank: IsBlank = never_blank) -> bool:
        """Use this, never `bool(evaluate(...))`, which would take the text "false" for true."""
        return self._as(comparisons.truth, state, is_blank)

    def branch(self, outcomes: Collection[str], state: State, is_blank: IsBlank = never_blank) -> str:
        """The outcome that a condition takes, among those of its edges."""
        if is_two_way(outcomes):
            return "true" if self.holds(state, is_blank) else "false"
        text = self._as(_as_outcome, state, is_blank)
        for outcome in (text, "default"):
            if outcome in outcomes:
                return outcome
        raise EvaluationError(f"No edge has the outcome {text[:80]!r}, and none is marked `default`")

    def _as(self, convert: Callable[[Json], _Result], state: State, is_blank: IsBlank) -> _Result:
        try:
            return convert(self._term(Scope(state, is_blank)))
        except EvaluationError as error:
            raise EvaluationError(f"Cannot evaluate `{excerpt(self.text)}`: {error}") from None


@lru_cache(limits.NODES)
def parse(text: str) -> Expression:
    """Raises ValueError for anything outside the language."""
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise ValueError(f"it has {len(text):,} characters, and the limit is {limits.EXPRESSION_CHARACTERS:,}")
    # Inside brackets, line breaks and indentation mean nothing.
    source = f"[{text}\n]"
    tree = _syntax_tree(text, source)
    term = Compiler(source).term(tree, 0)
    paths = frozenset(reads.paths(tree))
    return Expression(text, frozenset(path[0] for path in paths), paths, term)


def is_two_way(outcomes: Collection[str]) -> bool:
    """Whether a condition with these outcomes tests for truth. Any other is a switch."""
    return all(outcome in ("true", "false") for outcome in outcomes)


def _as_outcome(value: Json) -> str:
    return functions.text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _syntax_tree(text: str, source: str) -> ast.expr:
    if not text.strip():
        raise ValueError("it is empty")
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise ValueError(_syntax_fault(text, error)) from None
    except (RecursionError, MemoryError):
        raise ValueError(TOO_DEEP) from None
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
