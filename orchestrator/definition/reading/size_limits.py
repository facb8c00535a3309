"""Refuses a huge invalid document early. Pydantic always collects every error, and millions take gigabytes."""

from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError

from orchestrator.definition.checks.faults import Fault, Location
from orchestrator.definition.model.nodes import Node
from orchestrator.definition.model.workflow import Edge, Workflow
from orchestrator_client import limits
from orchestrator_client.values import Json, JsonObject

_MOST_ERRORS = 50_000
# Pydantic does not look inside these, so each gives one error at most.
_FREE_FORM = {"defaults", "input_schema", "params", "args", "kwargs", "output_schema", "form", "rejection_form"}
_FREE_FORM |= {"input", "items"}
_VALIDATORS: dict[str, TypeAdapter[Any]] = {"nodes": TypeAdapter(Node), "edges": TypeAdapter(Edge)}


def fault(document: JsonObject) -> Fault | None:
    total = 0
    for location, part in _parts(document):
        total += (settings := _count_settings(part))
        if settings > limits.SETTINGS:
            return Fault(location, f"it has more than the limit of {limits.SETTINGS:,} settings and list items")
    if total <= limits.SETTINGS:
        return None
    errors = 0
    for location, part in _parts(document):
        try:
            (_VALIDATORS[str(location[0])].validate_python if location else Workflow.model_validate)(part)
        except ValidationError as error:
            errors += error.error_count()
        if errors > _MOST_ERRORS:
            return Fault((), f"more than {_MOST_ERRORS:,} values are wrong; is this a workflow?")
    return None


def _parts(document: JsonObject) -> Iterator[tuple[Location, Json]]:
    yield (), document | {field: [] for field in _VALIDATORS}
    for field in _VALIDATORS:
        if isinstance(members := document.get(field), list):
            yield from (((field, index), member) for index, member in enumerate(members))


def _count_settings(part: Json) -> int:
    """How many settings and list items a part has. Stops counting once past the limit."""
    config = part.get("config") if isinstance(part, dict) else None
    count, unvisited = 0, [part]
    while unvisited:
        if isinstance(each := unvisited.pop(), dict | list):
            count += len(each)
            if count > limits.SETTINGS:
                break
            free = _FREE_FORM if each is part or each is config else ()
            unvisited += each if isinstance(each, list) else [each[key] for key in each if key not in free]
    return count
