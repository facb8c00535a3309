"""Faults in how nodes and edges fit together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from orchestrator.definition.checks import gate_placeholders
from orchestrator.definition.checks.faults import Fault, Location, nearest, path_of, quoted
from orchestrator.definition.checks.partial_document import Outline
from orchestrator.definition.model.gates import FromNodeOutput, GateConfig
from orchestrator.definition.model.node_order import Order, bits
from orchestrator.definition.model.nodes import CallConfig, Node, SignalConfig, WorkConfig
from orchestrator.definition.model.policy import Policy
from orchestrator.definition.model.workflow import Edge

_MOST_LISTED = 12


def faults(outline: Outline) -> Iterator[Fault]:
    yield from _duplicates(outline)
    joined: dict[int, Edge] = {}
    by_source: dict[str, dict[int, Edge]] = defaultdict(dict)
    for index, edge in outline.edges.items():
        for end, node_id in (("source", edge.source), ("target", edge.target)):
            if node_id not in outline.index_of:
                yield _no_such_node(("edges", index, end), node_id, outline)
        if edge.source in outline.index_of:
            by_source[edge.source][index] = edge
            if edge.target in outline.index_of:
                joined[index] = edge
    for source, edges in by_source.items():
        yield from _outcomes(outline, outline.index_of[source], edges)
        yield from _loops({index: edge for index, edge in edges.items() if index not in outline.damaged_edges})
    yield from _cycles_and_ancestors(outline, joined)


def _no_such_node(location: Location, node_id: str, outline: Outline) -> Fault:
    return Fault(location, f"there is no node {quoted(node_id)}{nearest(node_id, outline.index_of)}")


def _duplicates(outline: Outline) -> Iterator[Fault]:
    gate_ids: list[tuple[Location, str]] = []
    for index, node in outline.nodes.items():
        if isinstance(node.config, GateConfig) and outline.index_of[node.id] == index:
            field = ("config", "gate_id") if node.config.gate_id else ("id",)
            gate_ids.append((("nodes", index, *field), node.config.gate_id or node.id))
    yield from _repeats("id", ((("nodes", index, "id"), node_id) for index, node_id in outline.ids.items()))
    yield from _repeats("id", ((("edges", index, "id"), edge.id) for index, edge in outline.edges.items() if edge.id))
    yield from _repeats("gate_id", gate_ids)


def _repeats(what: str, names: Iterable[tuple[Location, str]]) -> Iterator[Fault]:
    first: dict[str, Location] = {}
    for location, name in names:
        if first.setdefault(name, location) != location:
            yield Fault(location, f"duplicate {what} {quoted(name)}: {path_of(first[name][:2])} has it too")


def _produced(node: Node) -> list[str]:
    if isinstance(node.config, GateConfig):
        policy = Policy.of(node.config)
        timed_out = ["timed_out", "rejected"] if "auto_reject" in policy.timeouts else []
        return [*policy.approving_outcomes, *policy.rejecting_outcomes, *timed_out]
    if isinstance(node.config, CallConfig):
        return ["rejected", "timed_out", "failed", "cancelled"]
    if isinstance(node.config, SignalConfig):
        return [] if node.config.deadline_seconds is None else ["timed_out"]
    return ["failed"] if isinstance(node.config, WorkConfig) else []


def _outcomes(outline: Outline, source: int, edges: dict[int, Edge]) -> Iterator[Fault]:
    node = outline.nodes.get(source)
    if node is None or (source in outline.damaged_nodes and isinstance(node.config, GateConfig)):
        return
    may_loop = any(edge.max_loops or index in outline.damaged_edges for index, edge in edges.items())
    produced = dict.fromkeys(_produced(node) + (["exhausted"] if may_loop else []))
    for index, edge in edges.items():
        if node.type == "condition":
            if edge.outcome is None and index not in outline.damaged_edges:
                yield Fault(("edges", index), f"an edge from the condition {quoted(node.id)} needs an outcome")
        elif edge.outcome is not None and edge.outcome not in produced:
            cause = f"the {node.type} {quoted(node.id)} cannot produce {quoted(edge.outcome)}"
            yield Fault(("edges", index, "outcome"), cause + _remedy(node, edge.outcome, list(produced)))


def _remedy(node: Node, outcome: str, produced: list[str]) -> str:
    if outcome == "exhausted":
        return "; that needs an edge with max_loops from the same node"
    if outcome == "timed_out" and isinstance(node.config, GateConfig):
        return "; that needs deadline_seconds" + (" and on_timeout: auto_reject" if node.type == "human_gate" else "")
    if isinstance(node.config, SignalConfig):
        return "; an edge with no outcome is taken when the signal comes, and 'timed_out' needs deadline_seconds"
    if not produced:
        return "; it has no outcomes, so leave this out"
    if isinstance(node.config, WorkConfig):
        return "; an edge with no outcome is taken on success, and one marked 'failed' on failure"
    return nearest(outcome, produced) or f"; its outcomes are {', '.join(map(quoted, produced[:_MOST_LISTED]))}"


def _loops(edges: dict[int, Edge]) -> Iterator[Fault]:
    """Faults in the loops among these edges, which all leave the same node."""
    holder = {edge.outcome: index for index, edge in edges.items() if edge.max_loops is None}
    for index, edge in edges.items():
        if edge.max_loops is None:
            continue
        if edge.outcome is None:
            yield Fault(("edges", index), "a loop needs an outcome, such as 'rejected' or 'failed', to be taken on")
        elif edge.outcome == "exhausted":
            yield Fault(("edges", index, "outcome"), "'exhausted' is the way out of a loop, and cannot be one")
        elif (other := holder.setdefault(edge.outcome, index)) != index:
            cause = f"a loop is taken alone, but edges[{other}] also leaves {quoted(edge.source)}"
            yield Fault(("edges", index, "outcome"), f"{cause} on {quoted(edge.outcome)}")


def _cycles_and_ancestors(outline: Outline, edges: dict[int, Edge]) -> Iterator[Fault]:
    """Forward edges must form no cycle. Loops and subject bindings must point to an ancestor."""
    outputs: dict[str, list[Edge]] = {node_id: [] for node_id in outline.index_of}
    for edge in edges.values():
        if edge.max_loops is None:
            outputs[edge.source].append(edge)
    order = Order(outputs)
    index_of = {id(edge): index for index, edge in edges.items()}
    for edge, cycle in order.cycles:
        if index_of[id(edge)] not in outline.damaged_edges:
            route = " → ".join(map(quoted, [*cycle, edge.target]))
            yield Fault(("edges", index_of[id(edge)]), f"this closes the cycle {route}; a loop needs max_loops")

    yield from gate_placeholders.faults(outline, order, edges.values())
    required = [*_loop_targets(edges), *_binding_sources(outline)]
    marks = bits(ancestor for _, ancestor, _, _ in required if ancestor in outputs)
    above = order.above(marks)
    for location, ancestor, node_id, rule in required:
        if ancestor not in outputs:
            yield _no_such_node(location, ancestor, outline)
        elif not above[node_id] & marks[ancestor]:
            yield Fault(location, f"{quoted(ancestor)} is no ancestor of {quoted(node_id)}; {rule}")


# A node that must be another's ancestor: the location, the ancestor's id, the other's id, and the rule to quote.
_RequiredAncestor = tuple[Location, str, str, str]


def _loop_targets(edges: dict[int, Edge]) -> Iterator[_RequiredAncestor]:
    for index, edge in edges.items():
        if edge.max_loops and edge.target != edge.source:
            yield ("edges", index, "target"), edge.target, edge.source, "a loop leads to its source or an ancestor"


def _binding_sources(outline: Outline) -> Iterator[_RequiredAncestor]:
    for index, node in outline.nodes.items():
        if isinstance(node.config, GateConfig):
            for name, source in (node.config.subject_binding or {}).items():
                if isinstance(source, FromNodeOutput):
                    location = ("nodes", index, "config", "subject_binding", name, "from_node_output", "node_id")
                    yield location, source.from_node_output.node_id, node.id, "a binding reads a node before its gate"
