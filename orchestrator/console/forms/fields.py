"""A JSON Schema as a form's fields, and what was typed in them as JSON again."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Literal

from orchestrator.console import template_filters
from orchestrator.definition.schemas import user_schemas
from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest, OrchestratorError
from orchestrator_client.values import Json, JsonObject

Control = Literal["line", "text", "number", "date", "checkbox", "choice", "json"]

NOTHING: Json = object()

_LONGEST_LINE = 60
_MOST_REFERENCES = 8
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_TYPE_OF = {str: "string", bool: "boolean", int: "number", float: "number"}


@dataclass(frozen=True)
class Field:
    key: str
    # In the form. It is made from a digest of the key, which may hold anything.
    name: str
    # What describes it, gathered from every part of its schema, and the schema as it was written.
    schema: JsonObject
    rule: JsonObject
    required: bool
    control: Control
    choices: list[Json]
    # What the field is filled with, or NOTHING.
    value: Json

    @property
    def label(self) -> str:
        return str(self.schema.get("title") or template_filters.words(self.key))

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
        if self.control in ("choice", "json"):
            return values.dumps(self.value) if self.control == "choice" else template_filters.pretty(self.value)
        return re.sub(r"\r\n?", "\n", values.as_text(self.value))

    @property
    def seal(self) -> str:
        """Sent beside the field, to tell what was typed from what an older page was filled with."""
        return values.digest(self.text)

    def shown(self, typed: Mapping[str, str]) -> str:
        text, seal = typed.get(self.name, ""), typed.get(f"{self.name}-was")
        return self.text if seal in (None, values.digest(text)) else text

    def read(self, typed: Mapping[str, str]) -> Json:
        """An untouched field gives back the very value that it was filled with."""
        text = typed.get(self.name, "" if self.control == "checkbox" else self.text)
        if text != self.text:
            value = self._parse(text)
            return self.value if values.same(value, self.value) else value
        if self.value is NOTHING:
            return False if self.control == "checkbox" else NOTHING
        # Nobody should have to edit a value only because the form would not take it.
        return self.value if self.required or not user_schemas.violations(self.rule, self.value) else NOTHING

    def _parse(self, text: str) -> Json:
        if self.control in ("line", "text"):
            return text
        if self.control == "checkbox":
            return bool(text)
        if not (text := text.strip()):
            if self.value is NOTHING:
                return NOTHING
            if not user_schemas.violations(self.rule, None):
                return None
            raise InvalidRequest(f"{self.label} cannot be emptied; give it a value")
        if self.control == "date":
            return text
        if self.control != "number":
            return parse_json(self.label, text)
        if not _NUMBER.fullmatch(text):
            raise InvalidRequest(f"{self.label} must be a number such as 1250.5, with no commas, spaces or units")
        with suppress(ValueError):
            return int(text)
        number = float(text)
        return int(number) if "integer" in _types(self.schema) and number.is_integer() else number


def of(schema: JsonObject | None, current: JsonObject, prefix: str) -> list[Field]:
    """A field for each key that the schema declares, in the schema's order."""
    if schema is None:
        return []
    parts = list(_parts(schema, schema))
    properties = {key: each for part in parts for key, each in part.get("properties", {}).items()}
    properties |= {key: {} for key in sorted(user_schemas.declared_keys(schema) - properties.keys())}
    required = {key for part in parts for key in part.get("required", ())}
    definitions: JsonObject = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
    fields = []
    for key, written in properties.items():
        own = {word: said for part in _parts(schema, written) for word, said in part.items()}
        value = current.get(key, own.get("default", NOTHING))
        control, choices = _control(own, value, required=key in required)
        name, rule = f"{prefix}-{values.digest(key)[:12]}", definitions | {"allOf": [written]}
        fields.append(Field(key, name, own, rule, key in required, control, choices, value))
    return fields


def read(fields: list[Field], typed: Mapping[str, str]) -> JsonObject:
    return {field.key: value for field in fields if (value := field.read(typed)) is not NOTHING}


def by_label(error: OrchestratorError, fields: list[Field]) -> OrchestratorError:
    """A schema's refusal names keys, and the reader sees only labels."""
    lead, _, faults = error.message.partition(": ")
    if not (fields and lead.startswith("The input does not fit")):
        return error
    wordings = {f"{each.key!r} is a required property": f"{each.label} is required" for each in fields}
    wordings |= {f"{each.key}: ": f"{each.label}: " for each in fields}
    start = re.compile(f"(?:^|(?<=; ))(?:{'|'.join(map(re.escape, wordings))})")
    return InvalidRequest(start.sub(lambda found: wordings[found[0]], faults))


def parse_json(label: str, text: str) -> Json:
    try:
        return values.parse(text)
    except values.NotJson as fault:
        raise InvalidRequest(f"{label} is refused: {fault}") from None


def parse_object(label: str, text: str) -> JsonObject:
    value = parse_json(label, text.strip() or "{}")
    if not isinstance(value, dict):
        raise InvalidRequest(f'{label} must be a JSON object, such as {{"amount": 50}}')
    return value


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


def _control(schema: JsonObject, value: Json, *, required: bool) -> tuple[Control, list[Json]]:
    filled = value is not NOTHING and value is not None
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
