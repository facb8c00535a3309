"""A JSON Schema as a form's fields, and what was typed in them as JSON again."""

import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Literal

from orchestrator.console.forms import refusals, typed_values
from orchestrator.console.html import template_filters
from orchestrator.definition.schemas import user_schemas
from orchestrator.display.facts import words
from orchestrator_client import files, values
from orchestrator_client.errors import InvalidRequest, OrchestratorError
from orchestrator_client.values import Json, JsonObject

Control = Literal["line", "text", "number", "date", "checkbox", "choice", "several", "file", "files", "json"]

NOTHING: Json = object()

_LONGEST_LINE = 60
_MOST_REFERENCES = 8
_TYPE_OF = {str: "string", bool: "boolean", int: "number", float: "number"}


@dataclass(frozen=True)
class Field:
    key: str
    # The input's name in HTML. It is made from a digest of the key, since a key may hold any character.
    name: str
    # The keywords of all of its schema's parts, merged. For labels and for choosing a control.
    schema: JsonObject
    # Its schema as it was written. For checking a value.
    rule: JsonObject
    required: bool
    control: Control
    choices: list[Json]
    # What the field is filled with, or NOTHING.
    value: Json

    @property
    def label(self) -> str:
        return str(self.schema.get("title") or words(self.key))

    @property
    def confirms(self) -> bool:
        """Whether it is a box that each signer has to answer for themselves."""
        return self.control == "checkbox" and self.value is NOTHING

    @property
    def takes_files(self) -> bool:
        return self.control in ("file", "files")

    def files_shown(self, typed: Mapping[str, str]) -> list[JsonObject]:
        with suppress(values.NotJson):
            return list(filter(files.is_file, files.mentioned(values.parse(self.shown(typed)))))
        return []

    @property
    def options(self) -> list[tuple[str, str]]:
        """Each choice as the form sends it, and as it reads."""
        return [
            (values.dumps(each), ("Yes" if each else "No") if isinstance(each, bool) else values.as_text(each))
            for each in self.choices
        ]

    @property
    def text(self) -> str:
        """What the browser sends back if nobody touches the field."""
        if self.control == "checkbox":
            return "true" if self.value is True else ""
        if self.value is NOTHING or (self.value is None and None not in self.choices):
            return ""
        if self.control == "several":
            chosen = [each for each in self.choices if _among(each, self.value)]
            return values.dumps(chosen) if chosen else ""
        if self.control in ("choice", "file", "files", "json"):
            return template_filters.pretty(self.value) if self.control == "json" else values.dumps(self.value)
        return re.sub(r"\r\n?", "\n", values.as_text(self.value))

    @property
    def digest(self) -> str:
        """Of `text`. The form sends it back as `NAME-was`, which tells whether the reader changed the field."""
        return values.digest(self.text)

    @property
    def boxes(self) -> list[tuple[str, str, Json]]:
        """For a choice of several: each checkbox's name, its label and its value."""
        labels = (label for _, label in self.options)
        return [(box_name(self.name, each), label, each) for each, label in zip(self.choices, labels, strict=True)]

    def ticked(self, typed: Mapping[str, str]) -> list[str]:
        """The options that a choice of several shows as chosen."""
        chosen = values.loads(self.shown(typed) or "[]")
        return [values.dumps(each) for each in self.choices if _among(each, chosen)]

    def shown(self, typed: Mapping[str, str]) -> str:
        """What the reader typed, if they changed the field, and else its present value."""
        text, was = self._sent(typed), typed.get(f"{self.name}-was")
        return self.text if was in (None, values.digest(text)) else text

    def read(self, typed: Mapping[str, str]) -> Json:
        """An untouched field gives back the very value that it was filled with."""
        text = self._sent(typed)
        if text != self.text:
            value = self._parse(text)
            if value is NOTHING and self.required:
                raise InvalidRequest(f"{self.label} is required")
            return self.value if values.same(value, self.value) else self._in_its_format(value)
        if self.value is NOTHING:
            unticked = {"checkbox": False, "several": []}
            return unticked.get(self.control, NOTHING) if self.required else NOTHING
        # An untouched optional value that breaks the schema is left out, so that nobody has to correct it.
        return self.value if self.required or not user_schemas.violations(self.rule, self.value) else NOTHING

    def _in_its_format(self, value: Json) -> Json:
        """Checks a typed value's `format`, even without `check_formats`. The command reports all other faults."""
        if value is not NOTHING and user_schemas.checkable_formats(self.rule):
            faults = user_schemas.violations(self.rule, value, formats=True)
            if faults and not user_schemas.violations(self.rule, value):
                raise InvalidRequest(refusals.about(self.label, faults[0]))
        return value

    def _sent(self, typed: Mapping[str, str]) -> str:
        if f"{self.name}-was" not in typed and self.name not in typed:
            return self.text
        if self.control == "several":
            chosen = [value for name, _, value in self.boxes if typed.get(name)]
            return values.dumps(chosen) if chosen else ""
        # A browser leaves out a checkbox that is not ticked.
        return typed.get(self.name, "" if self.control == "checkbox" else self.text)

    def _parse(self, text: str) -> Json:
        if self.control in ("line", "text"):
            blank = not text.strip() and (self.required or self.value is NOTHING)
            return NOTHING if blank else typed_values.text(text)
        if self.control == "checkbox":
            return bool(text)
        if self.control == "several":
            return values.loads(text or "[]")
        if not (text := text.strip()):
            if self.value is NOTHING:
                return NOTHING
            if not user_schemas.violations(self.rule, None):
                return None
            raise InvalidRequest(f"{self.label} cannot be emptied; give it a value")
        if self.control == "date":
            return text
        if self.control == "number":
            return typed_values.number(self.label, text, whole="integer" in _types(self.schema))
        return typed_values.json_value(self.label, text)


def of(schema: JsonObject | None, current: JsonObject, prefix: str, answered: Container[str] = ()) -> list[Field]:
    """A field for each key that the schema declares, in its order. `answered` has those from an earlier round."""
    if schema is None:
        return []
    parts = list(_parts(schema, schema))
    properties = {key: each for part in parts for key, each in part.get("properties", {}).items()}
    properties |= {key: {} for key in sorted(user_schemas.declared_keys(schema) - properties.keys())}
    required = {key for part in parts for key in part.get("required", ())}
    fields = []
    for key, written in properties.items():
        own = _described(schema, written)
        value = current.get(key, own.get("default", NOTHING))
        # Each signer confirms for themselves, in every round.
        if key in required and (_is_confirmation(own) or (value is True and key in answered)):
            value = NOTHING
        control, choices = _control(own, _described(schema, own.get("items")), value, required=key in required)
        name, rule = f"{prefix}-{values.digest(key)[:12]}", definitions(schema) | {"allOf": [written]}
        fields.append(Field(key, name, own, rule, key in required, control, choices, value))
    return fields


def box_name(field_name: str, choice: Json) -> str:
    """The HTML name of one checkbox in a choice of several."""
    return f"{field_name}-{values.digest(choice)[:8]}"


def read(fields: list[Field], typed: Mapping[str, str]) -> JsonObject:
    return {field.key: value for field in fields if (value := field.read(typed)) is not NOTHING}


def by_label(error: OrchestratorError, fields: list[Field]) -> OrchestratorError:
    return refusals.by_label(error, {each.key: each.label for each in fields})


def merged(from_fields: JsonObject, from_json: JsonObject) -> JsonObject:
    """For a form that has both fields and a box for further values."""
    if twice := from_fields.keys() & from_json.keys():
        raise InvalidRequest(f"'{min(twice)}' is given both in its field and as JSON; keep one")
    return from_fields | from_json


def definitions(schema: JsonObject) -> JsonObject:
    """What a part of the schema needs beside it, so that its references still resolve."""
    return {name: schema[name] for name in ("$defs", "definitions") if name in schema}


def _described(root: JsonObject, schema: Json) -> JsonObject:
    return {word: said for part in _parts(root, schema) for word, said in part.items()}


def _among(value: Json, choices: list[Json]) -> bool:
    return any(values.same(value, each) for each in choices)


def _is_confirmation(schema: JsonObject) -> bool:
    """Whether only a tick will do."""
    return schema.get("const") is True or values.same(schema.get("enum"), [True])


def _parts(root: JsonObject, schema: Json, depth: int = 0) -> Iterator[JsonObject]:
    """The schemas that always apply with this one, and then itself."""
    if not isinstance(schema, dict) or depth > _MOST_REFERENCES:
        return
    match schema.get("$ref", "").split("/"):
        case ["#", "$defs" | "definitions" as section, name]:
            yield from _parts(root, root.get(section, {}).get(name), depth + 1)
    # An optional value, as pydantic writes it, is `anyOf` its type and null.
    besides_null = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    for part in [*schema.get("allOf", ()), *(besides_null if len(besides_null) == 1 else ())]:
        yield from _parts(root, part, depth + _MOST_REFERENCES // 2)
    yield schema


def _types(schema: JsonObject) -> set[str]:
    declared = schema.get("type", [])
    return set([declared] if isinstance(declared, str) else declared) - {"null"}


def _control(schema: JsonObject, item: JsonObject, value: Json, *, required: bool) -> tuple[Control, list[Json]]:
    filled, items = value is not NOTHING and value is not None, item.get("enum", [])
    if schema.get("format") == "file" or files.is_file(value):
        return "file", []
    if item.get("format") == "file":
        return "files", []
    if required and _is_confirmation(schema):
        return "checkbox", []
    if items and _types(schema) <= {"array"} and (isinstance(value, list) or not filled):
        return "several", [*items, *(each for each in (value if filled else ()) if not _among(each, items))]
    if choices := schema.get("enum"):
        # The present value is always offered, and as it is written: 5.0 for 5.
        offered = [value if values.same(each, value) else each for each in choices]
        return "choice", [*offered, value] if filled and not any(each is value for each in offered) else offered
    by_value = _TYPE_OF.get(type(schema.get("const", value)), "object" if filled else "string")
    types = _types(schema) or {by_value}
    if types == {"boolean"} and (isinstance(value, bool) or not filled):
        # A checkbox cannot say "leave it unset".
        return ("checkbox", []) if required or isinstance(value, bool) else ("choice", [True, False])
    text = values.as_text(value) if filled else ""
    if types <= {"integer", "number"} and text.isprintable():
        return "number", []
    if types != {"string"}:
        return "json", []
    if schema.get("format") == "date" and _is_date(text or "2000-01-01"):
        return "date", []
    long = len(text) > _LONGEST_LINE or not text.isprintable() or schema.get("maxLength", 0) > 4 * _LONGEST_LINE
    return "text" if long or not (filled or {"format", "pattern", "maxLength"} & schema.keys()) else "line", []


def _is_date(text: str) -> bool:
    """A browser empties a date field that holds anything else."""
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False
