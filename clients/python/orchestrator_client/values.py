"""JSON values: which ones we accept, and how they are written and compared."""

import hashlib
import json
import math
import re
from decimal import Decimal
from typing import Any, TypeAlias

import pydantic_core

from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

# PostgreSQL's text holds no NUL, and UTF-8 no lone surrogate.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_TEXT_OR_EXPONENT = re.compile(r'"(?:[^"\\]++|\\.)*+"|(?P<number>[0-9.]++e[-+][0-9]++)|[0-9.]++')
# Written out, 1e+308 is fifty times as long, so a larger value keeps its exponents.
_MOST_CHARACTERS_WRITTEN_OUT = 100_000
_LARGEST_INTEGER = 10 ** (limits.INTEGER_DIGITS - 1)


class NotJson(ValueError):
    """A value that cannot be stored. `path` leads to the part at fault."""

    def __init__(self, cause: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(f"{'.'.join(map(str, path[:8]))}: {cause}" if path else cause)
        self.cause = cause
        self.path = path


def check(value: object, _depth: int = 1) -> None:
    """Raises NotJson unless the value is JSON that both databases store and give back unchanged."""
    if isinstance(value, str):
        if found := _UNSTORABLE.search(value):
            what = "a NUL character" if found.group() == "\0" else "a lone surrogate"
            raise NotJson(f"text cannot hold {what} (\\u{ord(found.group()):04x}); remove it")
    elif isinstance(value, dict | list):
        _check_members(value, _depth)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise NotJson(f"{value} is not a JSON number; use null or text")
    elif isinstance(value, int):
        if abs(value) >= _LARGEST_INTEGER:
            raise NotJson(f"an integer must have fewer than {limits.INTEGER_DIGITS:,} digits")
    elif value is not None:
        raise NotJson(f"a {type(value).__name__} is not JSON; use text, numbers, booleans, lists and objects")


def _check_members(container: dict[Any, Any] | list[Any], depth: int) -> None:
    if depth > limits.NESTING:
        raise NotJson(f"nested deeper than the limit of {limits.NESTING} levels")
    if isinstance(container, dict):
        for key in container:
            if not isinstance(key, str):
                raise NotJson(f"the key {key!r} is not text; put it in quotes")
            check(key)
    for key, member in container.items() if isinstance(container, dict) else enumerate(container):
        try:
            check(member, depth + 1)
        except NotJson as fault:
            raise NotJson(fault.cause, (key, *fault.path)) from None


def parse(text: str | bytes) -> Json:
    """Reads JSON that came from outside, and checks it."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise NotJson(f"nested deeper than the limit of {limits.NESTING} levels") from None
    except ValueError as error:
        raise NotJson(f"not valid JSON: {error}") from None
    check(value)
    return value


def few_fields(fields: Json) -> Json:
    """Runs before pydantic, which would build an error for each of a million unknown fields."""
    if isinstance(fields, dict) and len(fields) > limits.FIELDS:
        raise InvalidRequest(f"There are {len(fields):,} fields, and the limit is {limits.FIELDS}")
    return fields


def storable(text: str) -> str:
    """Text that we cannot refuse, such as an exception's message, with what cannot be stored replaced."""
    return _UNSTORABLE.sub("\ufffd", text)


def dumps(value: object) -> str:
    return pydantic_core.to_json(value).decode()


def loads(text: str) -> Json:
    """Reads JSON that we wrote."""
    return pydantic_core.from_json(text)


def size(value: Json) -> int:
    return len(pydantic_core.to_json(value))


def as_text(value: Json) -> str:
    """Text as it is, and anything else as JSON whose numbers have no exponent."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _MOST_CHARACTERS_WRITTEN_OUT or ("e-" not in text and "e+" not in text):
        return text
    return _TEXT_OR_EXPONENT.sub(lambda found: f"{Decimal(found[0]):f}" if found["number"] else found[0], text)


def same(left: Json, right: Json) -> bool:
    """JSON equality. Python's `==` would take `true` for 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def digest(value: Json) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
