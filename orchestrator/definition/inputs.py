"""What may be put into a run's state by whoever starts, reviews or repairs it."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from orchestrator.definition.checks.faults import quoted
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import JsonObject


def first_state(graph: Graph, input: JsonObject) -> JsonObject:
    """The state that a run with this input begins with. Raises InvalidRequest if it cannot start."""
    check_not_forged(graph, input)
    schema = graph.workflow.input_schema
    # Input may hold any key, so a near miss is refused only if the declared key itself is missing.
    check_not_mistyped(input.keys() - graph.input_keys - graph.keys_read, graph.input_keys - input.keys())
    if schema is not None:
        filling = {key: graph.defaults[key] for key in user_schemas.defaults(schema) if key in graph.defaults}
        if faults := violations(graph, schema, input, filling):
            raise InvalidRequest(f"The input does not fit the workflow's input_schema: {'; '.join(faults)}")
    return graph.defaults | input


def violations(graph: Graph, schema: JsonObject, input: JsonObject, defaults: JsonObject) -> list[str]:
    """How the input fails the schema. Defaults may satisfy `required`, but never make valid input invalid."""
    formats = graph.workflow.check_formats
    faults = user_schemas.violations(schema, input, formats=formats)
    if faults and defaults.keys() - input.keys():
        return user_schemas.violations(schema, defaults | input, formats=formats)
    return faults


def check_not_forged(graph: Graph, input: JsonObject) -> None:
    if forged := graph.record_keys.intersection(input):
        raise InvalidRequest(f"The key '{min(forged)}' can only be written by that gate; remove it")


def check_not_mistyped(new_keys: Collection[str], known: Iterable[str]) -> None:
    """Refuses a key such as `Amount`, which would be stored beside `amount` and leave that unchanged."""
    by_normalised = {_normalised(key): key for key in sorted(known, reverse=True)} if new_keys else {}
    for key in sorted(new_keys) if by_normalised else ():
        if (meant := by_normalised.get(_normalised(key))) is not None:
            raise InvalidRequest(
                f"The key {quoted(key)} differs from {quoted(meant)} only by case, spaces or underscores; "
                f"write {quoted(meant)}, or choose another name"
            )


def _normalised(key: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", key).casefold())
