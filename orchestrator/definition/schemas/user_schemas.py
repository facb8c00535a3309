"""JSON Schemas that users wrote. Nothing is ever fetched, and no schema or value can hang a process.

jsonschema is slow to import and most workflows have no schema, so it is imported on first use.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.definition.checks.faults import path_of
from orchestrator.definition.schemas import format_checks
from orchestrator_client import values
from orchestrator_client.values import Json, JsonObject

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MOST_MESSAGES = 10
_LONGEST_MESSAGE = 300
# The library raises these for some schemas that pass the meta-schema, such as one whose $id is not a URL.
_LIBRARY_ERRORS = (ValueError, TypeError, AttributeError)


class _Analysis(NamedTuple):
    faults: tuple[str, ...] = ()
    declared: frozenset[str] = frozenset()
    required: frozenset[str] = frozenset()
    formats: frozenset[str] = frozenset()
    # As JSON, so that each caller gets values of its own.
    defaults: str = "{}"


def faults(schema: Json) -> list[str]:
    """Why the schema itself cannot be used."""
    return list(_analyse(values.dumps(schema)).faults)


def declared_keys(schema: Json) -> frozenset[str]:
    """The properties that the schema names for the object as a whole."""
    return _analyse(values.dumps(schema)).declared


def optional_keys(schema: Json) -> frozenset[str]:
    """The declared keys that are not always required."""
    analysis = _analyse(values.dumps(schema))
    return analysis.declared - analysis.required


def defaults(schema: Json) -> JsonObject:
    """The `default` of each top-level property that has one, unless it only applies under some condition."""
    found: JsonObject = values.loads(_analyse(values.dumps(schema)).defaults)
    return found


def checkable_formats(schema: Json) -> list[str]:
    """The values of `format` in the schema that `formats=True` would enforce."""
    return sorted(_analyse(values.dumps(schema)).formats & format_checks.CHECKED.keys())


def violations(schema: Json, value: Json, *, formats: bool = False) -> list[str]:
    """How the value fails to fit a schema that has no faults."""
    return _messages(lambda: _errors(schema, value, _MOST_MESSAGES, formats))


def new_violations(schema: Json, before: JsonObject, after: JsonObject, *, formats: bool = False) -> list[str]:
    """How `after` fails the schema, leaving out keys and whole-object rules that `before` failed too."""

    def about(error: "ValidationError") -> object:
        return error.path[0] if error.path else tuple(error.schema_path)

    def find() -> list["ValidationError"]:
        errors = _errors(schema, after, None, formats)
        earlier = set(map(about, _errors(schema, before, None, formats))) if errors else set()
        return [error for error in errors if about(error) not in earlier][:_MOST_MESSAGES]

    return _messages(find)


def _errors(schema: Json, value: Json, most: int | None, formats: bool) -> list["ValidationError"]:
    from orchestrator.patches import jsonschema_limits

    return jsonschema_limits.errors(schema, value, most, format_checks.checker() if formats else None)


def _messages(find: Callable[[], list["ValidationError"]]) -> list[str]:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    from orchestrator.patches import jsonschema_limits

    jsonschema_limits.start_meter()
    try:
        errors = find()
    except (jsonschema_limits.TooCostly, Unresolvable, *_LIBRARY_ERRORS) as error:
        return [_shortened(f"cannot be checked against the schema: {error}")]
    causes = [best_match([error]) for error in errors]
    return [_shortened(": ".join(filter(None, [path_of(each.absolute_path), each.message]))) for each in causes]


@lru_cache(256)
def _analyse(text: str) -> _Analysis:
    from orchestrator.definition.schemas.subschemas import Subschemas
    from orchestrator.patches.jsonschema_limits import TooCostly, start_meter

    schema = values.loads(text)
    start_meter()
    try:
        parts = Subschemas(schema)
    except TooCostly as error:
        return _Analysis((str(error),))
    except _LIBRARY_ERRORS as error:
        return _Analysis((_shortened(f"it cannot be read as a JSON Schema: {error}"),))
    if parts.faults or not isinstance(schema, dict):
        return _Analysis(tuple(map(_shortened, list(dict.fromkeys(parts.faults))[:_MOST_MESSAGES])))
    always, found = parts.closure(schema, ("allOf",)), {}
    for key, rule in (pair for each in always for pair in each.get("properties", {}).items()):
        for part in parts.closure(rule, ("allOf",)) if isinstance(rule, dict) else ():
            if "default" in part and key not in found:
                found[key] = part["default"]
    return _Analysis(
        declared=frozenset(key for each in parts.closure(schema) for key in each.get("properties", ())),
        required=frozenset(key for each in always for key in each.get("required", ())),
        formats=parts.formats(),
        defaults=values.dumps(found),
    )


def _shortened(message: str) -> str:
    """The library's messages begin with the value, however large, and end with the cause."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} … {message[-half:]}"
