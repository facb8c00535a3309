"""Faults in which gates `{$gate.ID.by}` and its like name."""

from collections.abc import Collection, Iterator

from orchestrator.definition.checks.faults import Fault, nearest, quoted
from orchestrator.definition.checks.partial_document import Outline
from orchestrator.definition.model.gates import GateConfig
from orchestrator.definition.model.node_order import Order, bits, union
from orchestrator.definition.model.nodes import built_in_paths
from orchestrator.definition.model.workflow import Edge
from orchestrator_client.language import templates


def faults(outline: Outline, order: Order, edges: Collection[Edge]) -> Iterator[Fault]:
    """The gate must lie before the node, or else on a loop that leads back to it, as when work is redone."""
    named = [
        (index, node.id, path.split(".")[1])
        for index, node in outline.nodes.items()
        for path in sorted(built_in_paths(node.config))
        if templates.gate_field(path)
    ]
    if not named:
        return
    gates = {node.id for node in outline.nodes.values() if isinstance(node.config, GateConfig)}
    marks = bits(gate_id for _, _, gate_id in named if gate_id in gates)
    above, carried = order.above(marks), dict(marks)
    for loop in (edge for edge in edges if edge.max_loops):
        carried[loop.target] = union([carried.get(loop.target, 0), above[loop.source], marks.get(loop.source, 0)])
    looped_to = {edge.target for edge in edges if edge.max_loops}
    earlier = order.above(carried)
    for index, node_id, gate_id in dict.fromkeys(named):
        where = ("nodes", index, "config")
        if gate_id not in gates:
            yield Fault(where, f"{{$gate}} names {quoted(gate_id)}, which is no gate{nearest(gate_id, gates)}")
        elif not (earlier[node_id] | (carried[node_id] if node_id in looped_to else 0)) & marks[gate_id]:
            yield Fault(where, f"{{$gate}} names {quoted(gate_id)}, which is no ancestor of {quoted(node_id)}")
