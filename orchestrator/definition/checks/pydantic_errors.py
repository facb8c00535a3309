"""Pydantic's errors as faults: paths as the author wrote them, and causes in plain words."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestrator.definition.checks.faults import Fault, Location, nearest, quoted
from orchestrator.definition.model.nodes import Node
from orchestrator.definition.model.workflow import FINALLY, Inline, Workflow
from orchestrator_client.language.comparisons import kind

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number of seconds, or text such as 30m",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
    "model_attributes_type": "an object",
}
_CAUSES = {
    "missing": "is required",
    "string_too_short": "cannot be empty",
    "too_short": "cannot be empty",
    "string_pattern_mismatch": "{given} is no id; use only ASCII letters, digits, _ and -",
    "string_too_long": "is longer than the limit of {max_length:,} characters",
    "greater_than": "must be more than {gt:,.0f}",
    "greater_than_equal": "must be at least {ge:,.0f}",
    "less_than_equal": "is more than the limit of {le:,.0f}",
    "value_error": "{error}",
}
_BINDING = "must be {from_node_output: {node_id: ..., output_id: ...}} or {from_state: ...}, or text for `type`"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


NODE_TYPES: dict[str, type[BaseModel]] = {
    get_args(model.model_fields["type"].annotation)[0]: model for model in _models_in(Node)
}


def faults(error: ValidationError) -> Iterator[Fault]:
    """The faults of a document that `Workflow` refused."""
    seen = set()
    for details in error.errors(include_url=False):
        for fault in _faults(details):
            if fault not in seen:
                seen.add(fault)
                yield fault


def _faults(error: ErrorDetails, model: type[BaseModel] = Workflow) -> Iterator[Fault]:
    location, given, cause = error["loc"], error["input"], error["type"]
    if called := _within_called(location):
        prefix, rest = called
        within = error.copy()
        within["loc"] = rest
        yield from (Fault((*prefix, *fault.location), fault.message) for fault in _faults(within, Inline))
        return
    inner = location
    if location[:1] == ("nodes",) and len(location) > 2:
        # Pydantic puts the node's type into the path.
        model, inner = NODE_TYPES[str(location[2])], location[3:]
        location = location[:2] + inner
    if inner[:2] == ("config", "show") and len(inner) > 3:
        # It also puts in whether the entry is a key or an object.
        location, inner = location[:5] + location[6:], inner[:3] + inner[4:]
    if inner[:2] == ("config", "subject_binding") and len(inner) > 2:
        yield Fault(location[:5], _BINDING)
    elif cause == "extra_forbidden":
        yield Fault(location, _unknown_field(str(location[-1]), _model_at(model, inner[:-1])))
    elif cause == "missing" and inner == ("config",):
        fields = _model_at(model, inner).model_fields
        yield from (Fault((*location, name), "is required") for name in fields if fields[name].is_required())
    elif cause in ("union_tag_invalid", "union_tag_not_found"):
        yield Fault((*location, "type"), _unknown_type(given.get("type")))
    else:
        yield Fault(location, _cause(error))


def _within_called(location: Location) -> tuple[Location, Location] | None:
    """Splits a path at a workflow that is named or inline. Pydantic puts which of the two it is into the path."""
    match location:
        case ("nodes", index, _, "config", "workflow", _, *rest):
            return ("nodes", index, "config", "workflow"), tuple(rest)
        case (field, _, *rest) if field == FINALLY:
            return (FINALLY,), tuple(rest)
    return None


def _model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    for name in location:
        if isinstance(name, str):
            model = next(_models_in(model.model_fields[name].annotation))
    return model


def _unknown_field(name: str, model: type[BaseModel]) -> str:
    known = [about.alias or field for field, about in model.model_fields.items()]
    if "config" in known and name in _model_at(model, ("config",)).model_fields:
        return "unknown field here; it belongs under `config`"
    others = f"; the fields here are {', '.join(known)}" if known else "; this type of node has no config"
    return f"unknown field{nearest(name, known) or others}"


def _unknown_type(given: object) -> str:
    types = f"; the types are {', '.join(NODE_TYPES)}"
    if not isinstance(given, str):
        return f"{'is required' if given is None else 'must be text'}{types}"
    return f"{quoted(given)} is not a type of node{nearest(given, NODE_TYPES) or types}"


def _cause(error: ErrorDetails) -> str:
    given, cause, context = error["input"], error["type"], error.get("ctx", {})
    if cause in _EXPECTED:
        if given is None:
            return f"has no value, and must be {_EXPECTED[cause]}"
        remedy = "; put it in quotes" if cause == "string_type" and isinstance(given, int | float) else ""
        found = quoted(given) if isinstance(given, str | float) else kind(given)
        return f"must be {_EXPECTED[cause]}, not {found}{remedy}"
    if cause == "literal_error":
        return f"must be {context['expected']}, not {quoted(given) if isinstance(given, str) else kind(given)}"
    if cause in _CAUSES:
        return _CAUSES[cause].format(given=quoted(given) if isinstance(given, str) else "", **context)
    return error["msg"].removeprefix("Input ")
