"""The form that repairs a failed run: a field for each value of its state, and for each that a failed step lacked."""

from collections.abc import Mapping
from itertools import islice

from orchestrator.console.forms import fields, typed_values
from orchestrator.core.lifecycle import Repair
from orchestrator.definition.model.graph import record_key
from orchestrator.engine.queries.runs.page_details import RunDetails
from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest

_MOST_FIELDS = 40
_LARGEST_VALUE_BYTES = 5_000


def state_fields(details: RunDetails) -> list[fields.Field]:
    """Those that the failed steps read come first."""
    graph, state = details.graph, details.run.state
    read = sorted({key for node_id in details.failed_nodes for key in graph.reads(node_id)})
    records = set(map(record_key, graph.policies))
    keys = (key for key in dict.fromkeys([*read, *state]) if key not in records)
    small = islice((key for key in keys if values.size(state.get(key)) <= _LARGEST_VALUE_BYTES), _MOST_FIELDS)
    schema = graph.workflow.input_schema or {}
    described = {key: schema.get("properties", {}).get(key, {}) for key in small}
    return fields.of(fields.definitions(schema) | {"properties": described}, state, "repair")


def read(offered: list[fields.Field], form: Mapping[str, str]) -> Repair:
    """Only the values that were typed over are sent."""
    node_id, output = form.get("done", "").strip(), form.get("output", "").strip()
    if output and not node_id:
        raise InvalidRequest("Choose the step that this output belongs to, or empty the output")
    typed = fields.read([each for each in offered if each.shown(form) != each.text], form)
    state = fields.merged(typed, typed_values.json_object("The other values", form.get("state", "")))
    produced = typed_values.json_value("The output", output or "null")
    return Repair(form.get("reason", "").strip(), state, node_id or None, produced)
