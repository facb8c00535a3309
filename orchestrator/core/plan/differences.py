"""How two versions of a workflow differ, its children included. It looks at no run.

Only a difference that is known to be harmless is not `weaker`. So a field or a node type that is added later
counts as weaker until a rule is written for it.
"""

from collections.abc import Callable, Iterator

from orchestrator.core.plan import gate_differences
from orchestrator.core.plan.difference import Difference, changed_fields
from orchestrator.definition.explain.gate_wording import describe_gate
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import WorkConfig
from orchestrator.definition.model.workflow import FINALLY, Edge, Inline
from orchestrator_client import limits

# Gives a saved workflow by its id and version, or its newest version. None if there is no such thing.
Library = Callable[[str, int | None], Graph | None]

_NOT_COMPARED = ("id", "name", "description", "nodes", "edges", "finally_")
# These name, delay or cancel runs, and pass no gate.
_HARMLESS = ("title", "concurrency", "replace_waiting")
_ATTEMPTS = ("retry", "timeout_seconds", "max_recoveries")


def between(before: Graph | None, after: Graph, library: Library) -> list[Difference]:
    if before is None:
        # A renamed workflow looks new, and may do what the old one did with no gate.
        gates = [Difference(f"Gate '{key}': {_described(after, key)}", weaker=False) for key in after.policies]
        return [Difference("The workflow is new, so nothing limits what it lets through"), *gates]
    return list(_Comparison(library).of(before, after, 0))


def child(graph: Graph, name: str, library: Library) -> Graph | None:
    """The workflow that the node with this id calls, or the one under `finally`."""
    call = graph.calls.get(name)
    called = call.workflow if call else graph.workflow.finally_
    if isinstance(called, Inline):
        return graph.inline(name)
    return None if called is None else library(called, call.version if call else None)


class _Comparison:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._compared: set[tuple[Graph, Graph]] = set()

    def of(self, before: Graph, after: Graph, depth: int) -> Iterator[Difference]:
        if before is after or (before, after) in self._compared or depth > limits.CHILD_DEPTH:
            return
        self._compared.add((before, after))
        # A workflow with no gate is compared like any other: a parent may choose its signers from the result.
        for node_id in before.nodes | after.nodes:
            yield from self._node(before, after, node_id, depth)
        old, new = (dict.fromkeys(map(_edge, each.workflow.edges)) for each in (before, after))
        yield from (Difference(f"The edge {edge} is removed") for edge in old if edge not in new)
        yield from (Difference(f"The edge {edge} is new") for edge in new if edge not in old)
        kept = [[key for key in one.nodes if key in other.nodes] for one, other in ((before, after), (after, before))]
        if kept[0] != kept[1] and _has_branches(after):
            yield Difference("The nodes are in another order, which decides which of two branches goes first")
        for name, text in changed_fields(before.workflow, after.workflow, _NOT_COMPARED).items():
            yield Difference(f"The workflow's {text}", weaker=name not in _HARMLESS)
        if before.workflow.finally_ or after.workflow.finally_:
            yield from (each.within("Clean-up") for each in self._child(before, after, FINALLY, depth))

    def _node(self, before: Graph, after: Graph, node_id: str, depth: int) -> Iterator[Difference]:
        old, new = before.nodes.get(node_id), after.nodes.get(node_id)
        if old is None or new is None or old.type != new.type:
            if old:
                yield Difference(f"{_title(before, node_id)} is removed")
            if new:
                # Even a new gate can weaken: its reviewers' input may change what a later one reads.
                asks = f". {_described(after, node_id)}" if node_id in after.policies else ""
                yield Difference(f"{_title(after, node_id)} is new{asks}")
            return
        if node_id in after.policies:
            found = list(gate_differences.between(before.policies[node_id], after.policies[node_id]))
        elif node_id in after.calls:
            found = list(map(Difference, changed_fields(old.config, new.config, ("workflow", "version")).values()))
            found += self._child(before, after, node_id, depth)
        else:
            harmless = _ATTEMPTS if isinstance(new.config, WorkConfig) and not after.has_edge(node_id, "failed") else ()
            changed = changed_fields(old.config, new.config)
            found = [Difference(text, weaker=name not in harmless) for name, text in changed.items()]
        yield from (each.within(_title(after, node_id)) for each in found)

    def _child(self, before: Graph, after: Graph, name: str, depth: int) -> Iterator[Difference]:
        old, new = child(before, name, self._library), child(after, name, self._library)
        was, now = _called(before, name), _called(after, name)
        if was != now:
            yield Difference(f"it calls {now}, where it called {was}", weaker=old is None or new is None)
        if old and new:
            yield from self.of(old, new, depth + 1)


def _called(graph: Graph, name: str) -> str:
    call = graph.calls.get(name)
    called = call.workflow if call else graph.workflow.finally_
    if not isinstance(called, str):
        return "an inline workflow" if called else "nothing"
    return f"version {call.version} of '{called}'" if call and call.version else f"the newest '{called}'"


def _has_branches(graph: Graph) -> bool:
    return len(graph.roots) > 1 or any(len(edges) > 1 for edges in graph.outputs.values())


def _title(graph: Graph, node_id: str) -> str:
    return f"{'Gate' if node_id in graph.policies else 'Node'} '{node_id}'"


def _described(graph: Graph, gate_id: str) -> str:
    return " ".join(describe_gate(graph.policies[gate_id])).removesuffix(".")


def _edge(edge: Edge) -> str:
    outcome = "" if edge.outcome is None else f" on {edge.outcome!r}"
    loops = f", up to {edge.max_loops} times," if edge.max_loops else ""
    return f"from '{edge.source}' to '{edge.target}'{outcome}{loops}"
