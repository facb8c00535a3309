"""The form in which a reviewer edits Python values: JSON Schema from their annotations, or from the values."""

from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from orchestrator_client.values import JsonObject

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def with_fields(form: JsonObject | None, types: Mapping[str, Any]) -> JsonObject | None:
    """The form, with a field for each of those keys that it does not have yet."""
    form = form or {}
    missing = {key: kind for key, kind in types.items() if key not in form.get("properties", ())}
    if not missing:
        return form or None
    adapter: TypeAdapter[Any] = TypeAdapter(_object_of(missing))
    derived = adapter.json_schema(by_alias=False, mode="serialization", schema_generator=_AsEncoded)
    parts = {part: derived[part] | form.get(part, {}) for part in ("properties", "$defs") if part in derived}
    return {"type": "object"} | form | parts


def type_of(value: object) -> Any:
    """A type for a value that has no annotation. An edit must be of the same kind."""
    if value is None:
        return Any
    if type(value) in (int, float):
        return int | float
    if isinstance(value, Mapping):
        typed = {key: type_of(member) for key, member in value.items() if not is_json(member)}
        return _object_of(typed) if typed else dict[str, Any]
    if type(value) in (list, tuple, set, frozenset):
        container: Any = type(value)
        members = list(container(value))
        alike = len(set(map(type, members))) == 1 and not all(map(is_json, members))
        member = type_of(members[0]) if alike else Any
        return container[member, ...] if container is tuple else container[member]
    return type(value)


def is_json(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_json, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, int, float, bool)


def _object_of(types: Mapping[str, Any]) -> Any:
    made = TypedDict("Values", dict(types), total=False)  # type: ignore[misc]  # noqa: UP013
    made.__pydantic_config__ = ConfigDict(extra="allow")  # type: ignore[attr-defined]
    return made


class _AsEncoded(GenerateJsonSchema):
    """Describes values as `encoding.encode` writes them."""

    def decimal_schema(self, schema: Any) -> JsonObject:
        # JSON Schema can bound only a number, and can limit decimal places only in text.
        if bounds := {word: float(schema[name]) for name, word in _BOUNDS.items() if name in schema}:
            return {"type": "number", **bounds}
        places = schema.get("decimal_places")
        text = {"type": "string", "pattern": rf"^-?[0-9]+(\.[0-9]{'*' if places is None else f'{{0,{places}}}'})?$"}
        return {"anyOf": [text, {"type": "number"}]} if places is None else text

    def timedelta_schema(self, schema: Any) -> JsonObject:
        return {"type": "number", "description": "Seconds"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # The console makes a label from the key.
