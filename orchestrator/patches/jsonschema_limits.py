"""jsonschema's validator, changed so that no schema or value holds a process for long, and to know files."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import attrs
import re2  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from referencing import Registry

from orchestrator_client.files import is_file
from orchestrator_client.values import Json, JsonObject

Errors = Iterator[ValidationError]

# References can multiply the work beyond any count that a look at the schema would give, so the work is metered.
PROCESSOR_SECONDS = 3
# The library's `unevaluatedItems` and `unevaluatedProperties` take quadratic time.
_MOST_UNEVALUATED = 5_000
# A match cannot be interrupted, and at worst takes the text's length times the size of the pattern's program.
_MOST_MATCHING_STEPS = 500_000_000
_SPARE_FRAMES = 150

_deadline: ContextVar[float] = ContextVar("deadline")


class TooCostly(Exception):
    pass


def dialect_of(schema: Json) -> Any:
    """The draft that the schema names, or else 2020-12."""
    named = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator


def start_meter() -> None:
    """What this module does from now on shares one allowance, and raises TooCostly once that is spent."""
    _deadline.set(time.thread_time() + PROCESSOR_SECONDS)


def errors(schema: Json, value: Json, most: int | None, formats: FormatChecker | None = None) -> list[ValidationError]:
    """The first ways in which the value breaks the schema."""
    # An empty registry has no way to retrieve anything.
    validator = _bounded(dialect_of(schema))(schema, registry=Registry(), format_checker=formats)
    return list(islice(validator.iter_errors(value), most))


@lru_cache(256)
def compiled(pattern: str) -> Any:
    """The pattern in RE2, which matches in linear time. Raises ValueError."""
    _meter()
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    # RE2 spells JavaScript's \u00e9 as \x{00e9}.
    spelled = re.sub(r"\\u([0-9A-Fa-f]{4})|\\.", lambda found: rf"\x{{{found[1]}}}" if found[1] else found[0], pattern)
    try:
        return re2.compile(spelled, options)
    except re2.error as error:
        cause = error.args[0]
        raise ValueError(cause.decode(errors="replace") if isinstance(cause, bytes) else cause) from None


def _meter() -> None:
    if time.thread_time() > _deadline.get():
        raise TooCostly(f"checking it takes longer than the limit of {PROCESSOR_SECONDS} seconds")


def _matches(pattern: str, text: str) -> bool:
    _meter()
    program = compiled(pattern)
    if len(text) > (most := _MOST_MATCHING_STEPS // max(program.programsize, 1)):
        raise TooCostly(f"the pattern {pattern[:80]!r} is so complex that its limit is {most:,} characters of text")
    return program.search(text) is not None


def _pattern(_: Any, pattern: str, value: Json, schema: JsonObject) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: JsonObject, value: Json, schema: JsonObject) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, subschema in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(value[key], subschema, path=key)


def _additional_properties(validator: Any, subschema: Json, value: Json, schema: JsonObject) -> Errors:
    for key in value if isinstance(value, dict) else ():
        if key in schema.get("properties", ()) or any(_matches(p, key) for p in schema.get("patternProperties", ())):
            continue
        if subschema is False:
            yield ValidationError(f"{key!r} is not an allowed property")
        else:
            yield from validator.descend(value[key], subschema, path=key)


def _unique_items(_: Any, unique: bool, value: Json, schema: JsonObject) -> Errors:
    if unique and isinstance(value, list) and len(set(map(_identity, value))) < len(value):
        yield ValidationError("its items are not all different")


def _identity(value: Json) -> str:
    """Text that is equal for equal JSON. Numbers would do, but can be chosen so that their hashes collide."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key!r}:{_identity(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_identity, value)) + "]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _multiple_of(validator: Any, divisor: float, value: Json, schema: JsonObject) -> Errors:
    # As decimals: in binary, 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(divisor)):
        yield ValidationError(f"{value!r} is not a multiple of {divisor}")


_REPLACED: dict[str, Callable[..., Errors]] = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "uniqueItems": _unique_items,
    "multipleOf": _multiple_of,
}


def _with_files(keywords: dict[str, Callable[..., Errors]]) -> dict[str, Callable[..., Errors]]:
    """`format: file` asks for a file's object. OpenAPI puts `type: string` beside it, and then both will do."""

    def check_type(validator: Any, types: Json, value: Json, schema: JsonObject) -> Errors:
        if not (schema.get("format") == "file" and is_file(value)):
            yield from keywords["type"](validator, types, value, schema)

    def check_format(validator: Any, name: str, value: Json, schema: JsonObject) -> Errors:
        if name != "file":
            yield from keywords["format"](validator, name, value, schema)
        elif not is_file(value) and (isinstance(value, dict) or "type" not in schema):
            yield ValidationError("must be a file that has been uploaded")

    return keywords | {"type": check_type, "format": check_format}


def _metered(name: str, keyword: Callable[..., Errors]) -> Callable[..., Errors]:
    def check(validator: Any, argument: Json, value: Json, schema: JsonObject) -> Errors:
        _meter()
        if name.startswith("unevaluated") and isinstance(value, dict | list) and len(value) > _MOST_UNEVALUATED:
            raise TooCostly(f"{name} checks at most {_MOST_UNEVALUATED:,} members")
        return keyword(validator, argument, value, schema)

    return check


def _evolve(validator: Any, **changes: Any) -> Any:
    """Enters a subschema. The library's own would switch to a plain validator wherever it met `$schema`."""
    _meter()
    try:
        # A RecursionError inside the library's Rust code becomes a panic, so stop short of one.
        sys._getframe(sys.getrecursionlimit() - _SPARE_FRAMES)
    except ValueError:
        return attrs.evolve(validator, **changes)
    raise TooCostly("the schema's references are nested too deeply")


@cache
def _bounded(dialect: Any) -> Any:
    known = _with_files(dialect.VALIDATORS)
    keywords = {name: _metered(name, _REPLACED.get(name, keyword)) for name, keyword in known.items()}
    bounded = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    bounded.evolve = _evolve
    return bounded
