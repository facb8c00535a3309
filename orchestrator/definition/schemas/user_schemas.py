"""JSON Schemas that users wrote. Nothing is ever fetched, and no schema or value can hang a process.

jsonschema is slow to import and most workflows have no schema, so it is imported on first use.
"""

from functools import lru_cache

from orchestrator.definition.checks.faults import path_of
from orchestrator_client import values
from orchestrator_client.values import Json

_MOST_MESSAGES = 10
_LONGEST_MESSAGE = 300
# The library raises these for some schemas that pass the meta-schema, such as one whose $id is not a URL.
_LIBRARY_ERRORS = (ValueError, TypeError, AttributeError)


def faults(schema: Json) -> list[str]:
    """Why the schema itself cannot be used."""
    return list(_analyse(values.dumps(schema))[0])


def declared_keys(schema: Json) -> frozenset[str]:
    """The properties that the schema names for the object as a whole."""
    return _analyse(values.dumps(schema))[1]


def violations(schema: Json, value: Json) -> list[str]:
    """How the value fails to fit a schema that has no faults."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    from orchestrator.patches import jsonschema_limits

    jsonschema_limits.start_meter()
    try:
        errors = jsonschema_limits.errors(schema, value, _MOST_MESSAGES)
    except (jsonschema_limits.TooCostly, Unresolvable, *_LIBRARY_ERRORS) as error:
        return [_shortened(f"cannot be checked against the schema: {error}")]
    causes = [best_match([error]) for error in errors]
    return [_shortened(": ".join(filter(None, [path_of(each.absolute_path), each.message]))) for each in causes]


@lru_cache(256)
def _analyse(text: str) -> tuple[tuple[str, ...], frozenset[str]]:
    from orchestrator.definition.schemas.subschemas import Subschemas
    from orchestrator.patches.jsonschema_limits import TooCostly, start_meter

    schema = values.loads(text)
    start_meter()
    try:
        parts = Subschemas(schema)
    except TooCostly as error:
        return (str(error),), frozenset()
    except _LIBRARY_ERRORS as error:
        return (_shortened(f"it cannot be read as a JSON Schema: {error}"),), frozenset()
    if parts.faults or not isinstance(schema, dict):
        return tuple(map(_shortened, list(dict.fromkeys(parts.faults))[:_MOST_MESSAGES])), frozenset()
    applying, seen = [schema], {id(schema)}
    for each in applying:
        for part in parts.on_same_value(each):
            if id(part) not in seen:
                seen.add(id(part))
                applying.append(part)
    return (), frozenset(key for each in applying for key in each.get("properties", ()))


def _shortened(message: str) -> str:
    """The library's messages begin with the value, however large, and end with the cause."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} … {message[-half:]}"
