"""Signed values across a family. A copy of a signed value cannot be changed either, in any run of the family.

Only gates that name approvers count. A key is fixed whole if any part of it is a copy.
"""

from collections.abc import Container, Iterable

from orchestrator.core.families.records import Call
from orchestrator.core.families.relatives import Relatives
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import CallConfig
from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import JsonObject


def keys(turn: Turn) -> set[str]:
    """Every key of this run's state that is signed, here or by a relative."""
    naming = [node_id for node_id, policy in turn.graph.policies.items() if policy.names_approvers]
    exits = turn.records.exits
    exits.load(naming)
    return {key for node_id in naming if node_id in exits for key in exits[node_id].signed} | set(_by_relatives(turn))


def passed_down(turn: Turn, config: CallConfig) -> list[str]:
    """The keys of a child's input that are made from signed values."""
    signed = keys(turn) if any(config.sources.values()) else set()
    return [key for key, sources in config.sources.items() if sources & signed]


def note_own(turn: Turn) -> None:
    """Remembers what this turn's approvals signed, for the report to the parent."""
    for event in turn.events:
        if event.kind == "gate_resolved" and event.node_id and turn.graph.policies[event.node_id].names_approvers:
            exit = turn.records.exits.peek(event.node_id)
            turn.family.signed.update(exit.signed if exit else ())


def note_reported(turn: Turn, call: Call, signed: Iterable[str]) -> None:
    """A child has signed these keys of its own, and so whatever they were copied from."""
    config = turn.graph.calls[call.node_id]
    sources = {source for key in signed for source in config.sources.get(key, ())}
    call.signed |= sources
    turn.family.signed |= sources
    call.returns_signed |= any(config.keeps(key) for key in signed)


def note_output(turn: Turn, call: Call) -> None:
    config = turn.graph.calls[call.node_id]
    if call.returns_signed or any(map(config.keeps, call.signed_input)):
        call.signed.add(config.output_key or call.node_id)
        turn.family.signed |= call.signed


def check_unchanged(turn: Turn, updates: JsonObject, cleared: Container[str] = ()) -> None:
    """Refuses to change what a relative has signed, except through nodes that a loop is about to clear."""
    signed = _by_relatives(turn, cleared) if updates else {}
    if changing := turn.differing({key: value for key, value in updates.items() if key in signed}):
        key = min(changing)
        raise InvalidRequest(
            f"'{key}' holds a value that was signed {signed[key]}, and cannot be changed now; "
            f"keep its signed value, or {'start a new run' if turn.run.ended else 'reject'}"
        )


def check_not_being_signed(turn: Turn, updates: JsonObject, cleared: Container[str]) -> None:
    """Refuses a reviewer's change to what unfinished children were given, since their signers would not see it."""
    for call in turn.records.calls.where() if turn.graph.calls and not turn.run.ended else ():
        if call.finished or call.node_id in cleared:
            continue
        given = turn.differing({key: value for key, value in updates.items() if key in turn.graph.reads(call.node_id)})
        if given and _names_approvers(turn.relatives, turn.relatives.graph(call.workflow_id, call.version), set()):
            raise InvalidRequest(
                f"'{min(given)}' is being signed in the child runs of '{call.node_id}', and cannot be changed now; "
                "keep its value, or reject"
            )


def _names_approvers(relatives: Relatives, graph: Graph, seen: set[Graph]) -> bool:
    """Whether a gate of this workflow does, or one of a workflow that it calls at any depth."""
    seen.add(graph)
    called = (_called_graph(relatives, graph, node_id) for node_id in graph.calls)
    return any(policy.names_approvers for policy in graph.policies.values()) or any(
        _names_approvers(relatives, each, seen) for each in called if each and each not in seen
    )


def check_not_passed_on(turn: Turn, updates: JsonObject) -> None:
    """Refuses a repair of what unfinished children were given. They would go on with the old value."""
    for call in turn.records.calls.where() if turn.graph.calls else ():
        given = {key: value for key, value in updates.items() if key in turn.graph.reads(call.node_id)}
        if not call.finished and (changing := turn.differing(given)):
            raise InvalidRequest(
                f"'{min(changing)}' was passed to the children of '{call.node_id}', which a resume continues with the "
                "old value; repair the failed child instead, or start a new run"
            )


def choosing_signers(turn: Turn, node_id: str, among: set[str]) -> set[str]:
    """Those of these state keys that say who decides a gate in the node's children, at any depth."""
    found: dict[tuple[Graph, str], frozenset[str]] = {}

    def through(graph: Graph, node_id: str, depth: int) -> frozenset[str]:
        config = graph.calls[node_id]
        if (graph, node_id) not in found:
            found[graph, node_id] = frozenset()  # A workflow may call itself.
            child = _called_graph(turn.relatives, graph, node_id) if depth < limits.CHILD_DEPTH else None
            read = [policy.signer_keys for policy in child.policies.values()] if child else []
            read += [through(child, each, depth + 1) for each in child.calls] if child else []
            sources = (config.sources.get(key, frozenset()) for keys in read for key in keys)
            found[graph, node_id] = frozenset().union(*sources)
        return found[graph, node_id]

    return among & through(turn.graph, node_id, 0) if among & turn.graph.reads(node_id) else set()


def _called_graph(relatives: Relatives, graph: Graph, node_id: str) -> Graph | None:
    config = graph.calls[node_id]
    if not isinstance(config.workflow, str):
        return graph.inline(node_id)
    newest = relatives.newest_version(config.workflow)
    return None if newest is None else relatives.graph(config.workflow, min(config.version or newest, newest))


def _by_relatives(turn: Turn, cleared: Container[str] = ()) -> dict[str, str]:
    """The keys that a parent or a child has signed, each with a phrase for messages that says where."""
    parent = turn.family.parent
    found = dict.fromkeys(parent.signed, "before this run started") if parent else {}
    for call in turn.records.calls.where() if turn.graph.calls and turn.family.signed else ():
        if call.node_id not in cleared:
            found |= dict.fromkeys(call.signed, f"in or before the child runs of '{call.node_id}'")
    return found
