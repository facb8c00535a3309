"""Which keys of a gate's input later nodes read through its record, as in `{approval_review.input.amount}`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from orchestrator.definition.model.graph import Graph, record_key
from orchestrator.definition.model.nodes import ConditionConfig
from orchestrator_client.language import expressions, templates
from orchestrator_client.language.reads import Path
from orchestrator_client.values import Json


@dataclass(frozen=True)
class RecordReads:
    named: frozenset[str] = frozenset()
    # Whether some node takes the input whole or by a computed name, and so may act on any key.
    whole: bool = False
    # Whether a template inserts the input whole.
    inserted: bool = False


@lru_cache(128)
def behind(graph: Graph, gate_id: str) -> RecordReads:
    """What the nodes behind the gate's approving edges read of its record."""
    record = record_key(gate_id)
    filled: list[Path] = []
    tested: list[Path] = [(record, key) for key in graph.bound_outputs.get(gate_id, ())]
    if record in graph.keys_read:
        for node_id in graph.released_by(gate_id):
            if record in graph.reads(node_id):
                config = graph.nodes[node_id].config.model_dump(mode="json", exclude={"workflow"})
                filled += [tuple(path.split(".")) for path in templates.paths(config)]
                tested += [path for text in _expressions(graph, node_id) for path in expressions.parse(text).paths]
                # `show` and `from_state` name a state key without braces.
                tested += [(record,)] if record in _texts(config) else []
    wholes = {(record,), (record, "input")}
    named = frozenset(path[2] for path in filled + tested if path[:2] == (record, "input") and path[2:])
    return RecordReads(named, not wholes.isdisjoint(filled + tested), not wholes.isdisjoint(filled))


def _expressions(graph: Graph, node_id: str) -> list[str]:
    if policy := graph.policies.get(node_id):
        return [stage.when for stage in policy.stages if stage.when]
    config = graph.nodes[node_id].config
    return [config.expression] if isinstance(config, ConditionConfig) else []


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
