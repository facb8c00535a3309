"""What a gate's forms take, and what their defaults add."""

from collections import ChainMap

from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.values import material_keys
from orchestrator.core.turn import Turn
from orchestrator.definition import inputs
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import JsonObject


def check_fits(turn: Turn, gate: Gate, input: JsonObject, *, approving: bool) -> None:
    if (form := _form(turn, gate.node_id, approving)) is None:
        return
    defaults = user_schemas.defaults(form)
    turn.state.load(defaults)
    present = ChainMap(gate.held if approving else {}, turn.state, defaults)
    if faults := inputs.violations(turn.graph, form, input, {key: present[key] for key in defaults}):
        name = "form" if approving else "rejection_form"
        raise InvalidRequest(f"The input does not fit the gate's {name}: {'; '.join(faults)}")


def defaults(turn: Turn, node_id: str, *, approving: bool = True) -> JsonObject:
    """The form's defaults for keys that the state does not have."""
    form = _form(turn, node_id, approving)
    found = {} if form is None else user_schemas.defaults(form)
    turn.state.load(found)
    return {key: value for key, value in found.items() if key not in turn.state and key not in turn.graph.record_keys}


def required_defaults(turn: Turn, gate: Gate) -> JsonObject:
    """The defaults that an approval accepts by leaving a required field out. It signs them as if it had sent them.

    An optional field stays a blank for a later signer to fill, even if it has a default.
    """
    found = defaults(turn, gate.node_id)
    optional = user_schemas.optional_keys(_form(turn, gate.node_id, approving=True) or {}) if found else frozenset()
    return {key: found[key] for key in sorted(material_keys.among(turn, gate.node_id, found.keys() - optional))}


def _form(turn: Turn, node_id: str, approving: bool) -> JsonObject | None:
    config = turn.graph.policies[node_id].config
    return config.form if approving else config.rejection_form
