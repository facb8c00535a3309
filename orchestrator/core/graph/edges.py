"""Edges, joins and loops: where a run goes when a node has finished."""

from collections.abc import Collection

from orchestrator.core import live_steps
from orchestrator.core.families import children
from orchestrator.core.run import Activation, ErrorCode, Exit, Join, Trail
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph, record_key
from orchestrator.definition.model.workflow import Edge
from orchestrator_client import limits
from orchestrator_client.values import Json

EXHAUSTED, TIMED_OUT = "exhausted", "timed_out"

# A loop, or the outcomes of the forward edges to take, where None stands for edges that have no outcome.
Route = Edge | list[str | None]


class DeadEnd(Exception):
    """The node has finished, but the run cannot go on from it."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code: ErrorCode = code


def choose(turn: Turn, node_id: str, outcome: str, *, unmarked_too: bool = False) -> Route:
    """The route to take from a node that finished with this outcome. Changes nothing."""
    loop = turn.graph.loops.get((node_id, outcome))
    if loop is None:
        return [None, outcome] if unmarked_too else [outcome]
    if turn.run.loops.get(node_id, {}).get(outcome, 0) >= (loop.max_loops or 0):
        if outcome != EXHAUSTED and turn.graph.has_edge(node_id, EXHAUSTED):
            return choose(turn, node_id, EXHAUSTED)
        raise DeadEnd(
            "loop_exhausted", f"The loop from '{node_id}' to '{loop.target}' has used its max_loops of {loop.max_loops}"
        )
    if turn.looped_nodes > limits.LOOPED_NODES:
        raise DeadEnd(
            "loop_exhausted",
            f"The loop from '{node_id}' to '{loop.target}' passed the limit of {limits.LOOPED_NODES:,} nodes "
            "without waiting for work, a delay or a gate",
        )
    if loop.target != node_id and turn.records.exits[loop.target].took is None:
        raise DeadEnd("step_failed", f"The loop from '{node_id}' leads to '{loop.target}', which was skipped")
    return loop


def follow(
    turn: Turn, activation: Activation, route: Route, *, deciding: bool = False, output: Json = None
) -> Exit | None:
    """Takes the route, and returns the node's exit, or None for a loop.

    If the node is `deciding`, the approving edges that it does not take block what is behind them. The exit keeps those
    keys of `output` that a subject is bound to.
    """
    if isinstance(route, Edge):
        _take_loop(turn, route)
        return None
    graph = turn.graph
    refused = deciding and any(
        graph.is_approving(edge) and edge.outcome not in route for edge in graph.outputs[activation.node_id]
    )
    exit = Exit(activation.number, activation.trail, route, refused)
    if isinstance(output, dict):
        exit.bound = {key: output.get(key) for key in graph.bound_outputs.get(activation.node_id, ())}
    turn.run.detoured |= deciding and exit.detoured
    return _record_exit(turn, activation.node_id, exit)


def skip(turn: Turn, activation: Activation) -> None:
    _record_exit(turn, activation.node_id, Exit(activation.number, activation.trail))


def may_run(graph: Graph, node_id: str, join: Join) -> bool:
    """Whether a node whose inputs are all in runs, or else is skipped."""
    needed = join.arrived if graph.needs_all(node_id) else min(1, join.arrived)
    return join.taken >= needed and join.trail.blocked_by <= join.trail.led_by


def recount(turn: Turn, node_ids: Collection[str]) -> None:
    """Rebuilds these nodes' joins from the exits of their finished inputs."""
    graph = turn.graph
    turn.records.exits.load({edge.source for node_id in node_ids for edge in graph.inputs[node_id]})
    for node_id in sorted(node_ids, key=graph.position.__getitem__):
        _store_join(turn, node_id, delivered(turn, node_id))


def delivered(turn: Turn, node_id: str) -> Join:
    join = Join()
    for edge in turn.graph.inputs[node_id]:
        if source := turn.records.exits.get(edge.source):
            _deliver(turn.graph, edge, source, join)
    return join


def _record_exit(turn: Turn, node_id: str, exit: Exit) -> Exit:
    graph, joins = turn.graph, turn.records.joins
    turn.records.exits[node_id] = exit
    joins.load(edge.target for edge in graph.outputs[node_id] if len(graph.inputs[edge.target]) > 1)
    for edge in graph.outputs[node_id]:
        join = joins.get(edge.target, Join()) if len(graph.inputs[edge.target]) > 1 else Join()
        _deliver(graph, edge, exit, join)
        _store_join(turn, edge.target, join)
    return exit


def _deliver(graph: Graph, edge: Edge, source: Exit, join: Join) -> None:
    """Counts the edge in its target's join, and passes on the refusals that lie before it. See `Trail`."""
    taken = edge.outcome in (source.took or ())
    join.arrived += 1
    join.taken += taken
    if not (source.refused or source.trail.blocked_by or source.trail.led_by):
        return
    itself = frozenset([edge.source] if source.refused else [])
    if taken:
        join.trail |= Trail(source.trail.blocked_by, source.trail.led_by | itself)
    else:
        join.trail |= Trail(source.trail.blocked_by | (itself if graph.is_approving(edge) else frozenset()))


def _store_join(turn: Turn, node_id: str, join: Join) -> None:
    """Stores a join that still waits for inputs, and marks the node as ready once all have arrived."""
    inputs = len(turn.graph.inputs[node_id])
    if 0 < join.arrived < inputs:
        turn.records.joins[node_id] = join
    elif inputs > 1:
        turn.records.joins.discard(node_id)
    if join.arrived == inputs:
        turn.ready.append((node_id, join))


def _take_loop(turn: Turn, loop: Edge) -> None:
    counts, outcome = turn.run.loops.setdefault(loop.source, {}), loop.outcome or ""
    counts[outcome] = counts.get(outcome, 0) + 1
    cleared = turn.graph.onward(loop.target)
    edges = sum(len(turn.graph.inputs[node_id]) for node_id in cleared)
    turn.looped_nodes += len(cleared) + edges // limits.LOOPED_EDGES_PER_NODE
    live_steps.supersede(turn, cleared)
    if turn.graph.calls:
        children.clear(turn, cleared)
    still_ready = [each for each in turn.ready if each[0] not in cleared]
    turn.ready.clear()
    turn.ready.extend(still_ready)
    for node_id in cleared:
        turn.records.exits.discard(node_id)
        if node_id in turn.graph.policies and node_id != loop.source:
            turn.state.discard(record_key(node_id))
            turn.changed_keys.add(record_key(node_id))
    recount(turn, cleared)
