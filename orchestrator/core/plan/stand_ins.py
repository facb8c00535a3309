"""Prepares a graph for a replay, and says which of its steps' outputs the replay cannot do without."""

from functools import lru_cache

from orchestrator.core.run import Step
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import Node, ToolConfig, ToolNode, WorkConfig
from orchestrator_client import values
from orchestrator_client.values import Json

# The nodes that wait for time, a signal or other runs.
_WAITING = ("delay", "signal", "workflow", "for_each")
# The fields of a work node that do not affect what it returns.
_NOT_THE_WORK = {"output_key", "retry", "timeout_seconds", "max_recoveries"}
_REMEMBERED_NODES = 256


def runnable(graph: Graph) -> Graph:
    """The graph with a plain step for each node that waits, and with no ties to other runs."""
    nodes = [_as_step(node) if node.type in _WAITING else node for node in graph.workflow.nodes]
    return Graph(graph.workflow.model_copy(update={"nodes": nodes, "finally_": None, "concurrency": None}))


def _as_step(node: Node) -> ToolNode:
    output_key = None if node.type == "delay" else getattr(node.config, "output_key", None) or node.id
    config = ToolConfig(tool_name=node.type, params=getattr(node.config, "template", {}), output_key=output_key)
    return ToolNode(id=node.id, type="tool", config=config)


def is_same_work(graph: Graph, recorded_graph: Graph | None, step: Step, asked: Json) -> bool:
    """Whether the recorded step did what the replayed one asks for, so that its output stands for it."""
    node, earlier = graph.nodes[step.node_id], recorded_graph and recorded_graph.nodes.get(step.node_id)
    if not earlier or node.config.model_dump(exclude=_NOT_THE_WORK) != earlier.config.model_dump(exclude=_NOT_THE_WORK):
        return False
    # A placeholder such as `{$now}` is filled differently each time.
    is_comparable = isinstance(node.config, WorkConfig) and not graph.built_ins(step.node_id)
    return not is_comparable or values.same(asked, step.input)


@lru_cache(_REMEMBERED_NODES)
def _behind(graph: Graph, node_id: str) -> frozenset[str]:
    """The nodes that may run after this one, by way of loops too."""
    found = graph.reachable(edge.target for edge in graph.outputs[node_id])
    while looped := {e.target for e in graph.loops.values() if e.source == node_id or e.source in found} - found:
        found |= graph.reachable(looped)
    return found


def leads_to_gate(graph: Graph, node_id: str) -> bool:
    return any(each in graph.policies or each in graph.calls for each in _behind(graph, node_id))


def deciding_keys(graph: Graph, node_id: str) -> frozenset[str]:
    """The state keys that may choose the signers behind this node."""
    found: set[str] = set()
    for each in _behind(graph, node_id):
        config = graph.nodes[each].config
        if policy := graph.policies.get(each):
            found |= policy.signer_keys | policy.when_keys
        elif each in graph.calls or (leads_to_gate(graph, each) and not _is_unknown_work(config)):
            found |= graph.reads(each)
    return frozenset(found)


def _is_unknown_work(config: object) -> bool:
    """Work whose output a replay cannot compute. `_Replay._without_output` decides about it when it is reached."""
    return isinstance(config, WorkConfig) and not (isinstance(config, ToolConfig) and config.tool_name == "set")
