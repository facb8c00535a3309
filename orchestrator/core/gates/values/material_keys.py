"""The keys whose values a signature covers.

Changing any of them in an approval is an edit. There are two kinds:

- *Guarded* keys, which a node reads by name. Once a gate has signed one, other gates and repairs cannot change it.
- The rest of the run's input, and of a gate's input that a later node reads whole. A later change is not refused.
"""

from collections.abc import Iterable

from orchestrator.core.gates.records import Gate
from orchestrator.core.turn import Turn
from orchestrator.definition.model import record_reads
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.values import JsonObject


def keys(graph: Graph, gate_id: str) -> frozenset[str]:
    """The guarded keys: what the gate or a node behind its approving edges reads, from the state or from its record."""
    read = record_reads.behind(graph, gate_id)
    in_form = declared(graph.policies[gate_id].config.form) if read.inserted else frozenset()
    return graph.material_keys(gate_id) | read.named | in_form


def among(turn: Turn, gate_id: str, candidates: Iterable[str]) -> set[str]:
    """Those of these keys of a gate's input that its signatures cover."""
    if record_reads.behind(turn.graph, gate_id).whole:
        return set(candidates)
    guarded = keys(turn.graph, gate_id)
    return {key for key in candidates if key in guarded or key in turn.records.input or key in turn.graph.defaults}


def input_values(turn: Turn, gate: Gate) -> JsonObject:
    """The values of the run's input keys: as the gate's first vote signed them, or else as they are now."""
    if gate.signed_input is not None:
        return gate.signed_input
    wanted = sorted({*turn.records.input, *turn.graph.defaults} - gate.values.keys())
    turn.state.load(wanted)
    return {key: turn.state[key] for key in wanted if key in turn.state}


def signed_values(turn: Turn, gate: Gate, input: JsonObject | None = None) -> JsonObject:
    """The values that a vote with this input signs. With no input, those that the gate's votes have signed so far."""
    supplied = gate.held | (input or {})
    covered = among(turn, gate.node_id, supplied)
    return input_values(turn, gate) | gate.values | {key: supplied[key] for key in supplied if key in covered}


def declared(form: JsonObject | None) -> frozenset[str]:
    return frozenset() if form is None else user_schemas.declared_keys(form)
