"""The keys whose values a signature covers."""

import re
from collections.abc import Iterator
from functools import lru_cache

from orchestrator.definition.model.graph import Graph, record_key
from orchestrator.definition.model.nodes import ConditionConfig
from orchestrator.definition.schemas import user_schemas
from orchestrator_client.language import templates
from orchestrator_client.values import JsonObject

# One step into a value in an expression: `.k`, `['k']` or `.get('k')`, up to the key.
_INTO = r"""['"\])\s]*(?:\.\s*get\s*\(|\[|\.)['"\s]*"""


def keys(graph: Graph, gate_id: str) -> frozenset[str]:
    """What the gate or a node behind its approving edges reads, from the state or from the gate's record."""
    read = graph.material_keys(gate_id)
    return read | _read_from_record(graph, gate_id) if record_key(gate_id) in graph.keys_read else read


def declared(form: JsonObject | None) -> frozenset[str]:
    return frozenset() if form is None else user_schemas.declared_keys(form)


@lru_cache(128)
def _read_from_record(graph: Graph, gate_id: str) -> frozenset[str]:
    """`{approval_review.input.amount}` acts on a signer's `amount` just as `{amount}` does."""
    record = record_key(gate_id)
    behind = graph.reachable(edge.target for edge in graph.outputs[gate_id] if graph.is_approving(edge))
    found: set[str] = set()
    for node_id in behind:
        for path in _paths(graph, node_id, record) if record in graph.reads(node_id) else ():
            match path.split("."):
                case [name, "input", key, *_] if name == record:
                    found.add(key)
                case [name] | [name, "input"] if name == record:
                    found |= declared(graph.policies[gate_id].config.form)
    return frozenset(found)


def _paths(graph: Graph, node_id: str, record: str) -> Iterator[str]:
    config = graph.nodes[node_id].config
    if policy := graph.policies.get(node_id):
        named = [each.value for stage in policy.stages for each in stage.approvers + stage.fallback_approvers]
        named += [each.value for each in policy.config.fallback_approvers]
        yield from templates.paths([policy.config.prompt, policy.config.exclude, named])
        tested = [stage.when for stage in policy.stages if stage.when]
    elif isinstance(config, ConditionConfig):
        tested = [config.expression]
    else:
        yield from templates.paths(graph.work_config(node_id).template)
        tested = []
    for expression in tested:
        for key in re.findall(rf"{record}{_INTO}input{_INTO}((?<=['\"])[^'\"]+|\w+)", expression):
            yield f"{record}.input.{key}"
