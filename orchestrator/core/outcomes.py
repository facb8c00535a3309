"""A run's outcome. The status is not enough, since it is `success` even after a rejection that an edge handled."""

from collections.abc import Callable, Iterable, Mapping

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Exit, Outcome, Run
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import CallConfig, WorkConfig

# The decision records of the step with that number.
Decisions = Callable[[int], Iterable[DecisionRecord]]
# If a run had several of these, the first in this list is its outcome.
_UNSUCCESSFUL: tuple[Outcome, ...] = ("rejected", "timed_out", "failed")


def of(graph: Graph, run: Run, exits: Mapping[str, Exit], decisions: Decisions) -> Outcome | None:
    """None until the run ends. Only the last round counts, since a loop removes the exits of the nodes it clears."""
    if run.status == "failed":
        return run.error_code if run.error_code in ("rejected", "timed_out") else "failed"
    if run.status == "cancelled":
        return "cancelled"
    if run.status != "success":
        return None
    if not run.detoured:
        return "success"
    found = {_outcome_of_detour(graph, node_id, exits, decisions) for node_id, exit in exits.items() if exit.detoured}
    return next((each for each in _UNSUCCESSFUL if each in found), "success")


def _outcome_of_detour(graph: Graph, node_id: str, exits: Mapping[str, Exit], decisions: Decisions) -> Outcome | None:
    """The outcome that the run gets because this node did not take its success edges, or None if that is harmless."""
    if node_id in graph.policies:
        closing = next(record for record in decisions(exits[node_id].number) if record.closed_gate)
        # An approval takes a detour too, if its loop is exhausted.
        if closing.passed_gate:
            return None
        return "timed_out" if closing.operation == "timeout" else "rejected"
    if node_id in graph.signals:
        return "timed_out" if _left_a_gate_unopened(graph, node_id, exits) else None
    if node_id in graph.calls and (of_child := exits[node_id].child_outcome):
        # A child that did not succeed is a refusal, as a gate's is.
        return next((each for each in _UNSUCCESSFUL if each == of_child), "failed")
    can_fail = isinstance(graph.nodes[node_id].config, WorkConfig | CallConfig)
    return "failed" if can_fail and _left_a_gate_unopened(graph, node_id, exits) else None


def _left_a_gate_unopened(graph: Graph, node_id: str, exits: Mapping[str, Exit]) -> bool:
    """The search stops at a node that ran anyway, as after a fallback. Later skips are not due to this failure."""
    seen: set[str] = set()
    unvisited = [edge.target for edge in graph.outputs[node_id] if graph.is_approving(edge)]
    while unvisited:
        behind = unvisited.pop()
        if behind in seen or exits[behind].took is not None:
            continue
        if behind in graph.policies or behind in graph.calls:
            return True
        seen.add(behind)
        unvisited += [edge.target for edge in graph.outputs[behind]]
    return False
