"""Finds gates that a condition can skip while a parallel branch carries the run past them.

A set of gates is an int with a bit for each, so that a few passes over the edges answer for every gate at once.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from operator import and_

from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.node_order import Order, bits, union
from orchestrator.definition.model.workflow import Edge


def bypassed(graph: Graph, order: Order) -> Iterator[tuple[str, str]]:
    """Each such gate, and the first node behind it that could run without it."""
    conditions = [node_id for node_id, node in graph.nodes.items() if node.type == "condition"]
    conditional = graph.reachable(conditions)
    gates = [
        gate_id
        for gate_id in [*graph.policies, *filter(partial(may_contain_gate, graph), graph.calls)]
        if gate_id in conditional
    ]
    if not gates:
        return
    branches = _Branches(graph, order, bits(gates), bits(conditions))
    above = order.above(branches.marks)
    # For each node, the gates that it does not bypass: it runs only if they do, or on a branch chosen instead.
    settled = dict.fromkeys(graph.roots, union(branches.certain[root] for root in graph.roots))
    reported = 0
    for node_id in order.nodes:
        if edges := graph.inputs[node_id]:
            needs_all = graph.needs_all(node_id)
            by_edge = (settled[edge.source] | branches.settled_by(edge) for edge in edges)
            settled[node_id] = (union(by_edge) if needs_all else reduce(and_, by_edge)) | branches.certain[node_id]
        while exposed := above[node_id] & ~settled[node_id] & ~reported:
            lowest = exposed & -exposed
            reported |= lowest
            yield gates[lowest.bit_length() - 1], node_id


def may_contain_gate(graph: Graph, node_id: str) -> bool:
    """Whether the node's child runs may have a gate. A saved workflow can change, so it is assumed to have one."""
    if isinstance(graph.calls[node_id].workflow, str):
        return True
    inner = graph.inline(node_id)
    return bool(inner.policies) or any(may_contain_gate(inner, each) for each in inner.calls)


class _Branches:
    def __init__(self, graph: Graph, order: Order, marks: dict[str, int], conditions: dict[str, int]) -> None:
        self.graph, self.marks = graph, marks
        self.behind = order.behind(marks)
        self._conditions, self._conditions_above = conditions, order.above(conditions)
        self.targets: dict[str, dict[str | None, list[str]]] = {node_id: defaultdict(list) for node_id in graph.nodes}
        self.certain: dict[str, int] = {}
        """The gates that no condition can skip, once a node runs."""
        self._settled: dict[tuple[str, str], int] = {}
        for node_id in reversed(order.nodes):
            for edge in graph.outputs[node_id]:
                self.targets[node_id][edge.outcome].append(edge.target)
            self.certain[node_id] = marks.get(node_id, 0) | self._certain_behind(node_id)

    def settled_by(self, edge: Edge) -> int:
        """The gates that taking this edge makes certain, or rules out on purpose."""
        if edge.outcome is None:
            return 0
        if (edge.source, edge.outcome) not in self._settled:
            targets = self.targets[edge.source]
            taken = targets[edge.outcome] + (targets.get(None, []) if self.graph.is_approving(edge) else [])
            possible = union(self.behind[target] | self.marks.get(target, 0) for target in taken)
            certain = self._certain_through(edge.source, taken)
            self._settled[edge.source, edge.outcome] = certain | (self.behind[edge.source] & ~possible)
        return self._settled[edge.source, edge.outcome]

    def _certain_through(self, source: str, targets: list[str]) -> int:
        """A merge that needs all of its inputs can still be skipped by a condition on the way to another of them."""
        passed = self._conditions_above[source] | self._conditions.get(source, 0)
        return union(
            self.certain[target]
            for target in targets
            if not (self.graph.needs_all(target) and self._conditions_above[target] & ~passed)
        )

    def _certain_behind(self, node_id: str) -> int:
        targets = self.targets[node_id]
        by_outcome = (self._certain_through(node_id, group) for group in targets.values())
        if self.graph.nodes[node_id].type != "condition":
            return union(by_outcome)
        sides = {side for side in ("true", "false") if self.graph.has_edge(node_id, side)}
        a_side_ends = targets.keys() <= sides and len(sides) < 2
        return 0 if a_side_ends or not targets else reduce(and_, by_outcome)
