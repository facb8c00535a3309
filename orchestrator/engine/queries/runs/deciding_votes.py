"""The votes that decided an ended run, and the values that they approved. Votes in its children count too."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial

from sqlalchemy import Connection

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import CallConfig, ForEachConfig
from orchestrator.engine.engine import Engine
from orchestrator.store.audit import audit_trail
from orchestrator.store.composition import families, family_progress
from orchestrator.store.lists import listings
from orchestrator.store.lists.listings import Contents
from orchestrator_client import values
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

# The most descendants whose deciders an answer names. Beyond them, only those are read that may hold an edit.
_MOST_RUNS = 200


@dataclass
class Votes:
    """What was decided in one run and its descendants."""

    # Oldest first, and only those of runs that the reader may see.
    records: list[DecisionRecord] = field(default_factory=list)
    # Whether a gate was decided at all, even by a deadline or in a hidden run.
    any_gate: bool = False
    # The input's keys with their final values, and those of them that a reviewer set or took items out of.
    values: JsonObject = field(default_factory=dict)
    edited: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Child:
    run_id: str
    node_id: str
    config: CallConfig
    input: JsonObject
    votes: Votes


class Reader:
    def __init__(self, engine: Engine, connection: Connection, may_see: Callable[[str], bool]) -> None:
        self._engine, self._connection, self._may_see = engine, connection, may_see
        self._runs_left = _MOST_RUNS

    def read(self, contents: Contents, outcome: str | None) -> Votes:
        """The approvals that stand, or the rejection that does. No vote decides any other outcome."""
        if outcome not in ("success", "rejected"):
            return Votes()
        standing = _standing(contents, audit_trail.bare_decisions_of(self._connection, contents.run.id))
        own = sorted((each for each in standing if not each.is_automatic), key=lambda v: v.seq)
        if outcome == "success":
            return self._approvals(contents, own, has_own_gate=bool(standing))
        if rejections := [each for each in own if each.closed_gate and not each.passed_gate]:
            return Votes(rejections[-1:])
        return next((each.votes for each in self._children(contents, "rejected")), Votes())

    def _approvals(self, contents: Contents, own: list[DecisionRecord], *, has_own_gate: bool) -> Votes:
        deciding = [each for each in self._children(contents, "success") if each.votes.any_gate]
        records = sorted([*own, *(record for each in deciding for record in each.votes.records)], key=lambda v: v.at)
        final = {key: contents.state.get(key, given) for key, given in contents.input.items()}
        found = Votes(records, has_own_gate or bool(deciding), final)
        if contents.run.parent:
            decisions = audit_trail.decisions_of(self._connection, contents.run.id)
            found.edited = {key for each in decisions for key in each.input if key in final}
        # If other gates decided too, they approved this run's own values, which therefore stand.
        alone = deciding if not has_own_gate and len({each.node_id for each in deciding}) == 1 else []
        if alone and not isinstance(alone[0].config, ForEachConfig):
            _take_edits(found, alone[0])
        graph = self._engine.graph(self._connection, contents.run.workflow_id, contents.run.version)
        _keep_approved_items(found, graph, contents.state, alone)
        return found

    def _children(self, contents: Contents, outcome: str) -> Iterator[_Child]:
        """Each child that has this outcome and still counts."""
        run, connection = contents.run, self._connection
        graph = self._engine.graph(connection, run.workflow_id, run.version)
        if not graph.calls:
            return
        by_call = family_progress.children_by_state(connection, run.id)
        # Asked only if the family is too large to read whole.
        may_be_edited = cache(partial(families.children_that_may_be_edited, connection, run.id))
        for call in family_progress.calls_of(connection, [run.id]).get(run.id, []):
            config = graph.calls[call.node_id]
            for child_id in () if outcome in config.tolerated else by_call[call.number][outcome]:
                self._runs_left -= 1
                is_named = self._runs_left >= 0
                if not (is_named or (outcome == "success" and child_id in may_be_edited())):
                    continue
                stored = list(listings.runs_by_id(connection, [child_id]).values())
                for child in listings.contents(connection, stored, with_live=False):
                    votes = self.read(child, outcome)
                    votes.records = votes.records if is_named and self._may_see(child_id) else []
                    yield _Child(child_id, call.node_id, config, child.input, votes)


def _standing(contents: Contents, records: list[DecisionRecord]) -> list[DecisionRecord]:
    """The records of each gate's latest decision, unless a loop or a resume has since cleared the gate."""
    # By node and not by activation, because an editor's vote is recorded on the activation that it superseded.
    under_way: dict[str, list[DecisionRecord]] = defaultdict(list)
    latest: dict[str, list[DecisionRecord]] = {}
    for record in records:
        if record.closed_gate:
            latest[record.node_id] = [*under_way.pop(record.node_id, ()), record]
        elif record.operation == "approve" and not record.lapsed:
            under_way[record.node_id].append(record)
    left = {node_id for node_id, exit in contents.exits.items() if exit.took is not None} | contents.run.failed_nodes
    return [each for node_id in left & latest.keys() for each in latest[node_id]]


def _take_edits(parent: Votes, child: _Child) -> None:
    """Copies a reviewer's edits back to the values that the child was given, so the caller acts on the edits."""
    parent.values = deepcopy(parent.values)
    for key in child.votes.edited:
        if path := templates.lone_path(child.config.input.get(key)):
            # The path may begin at a key that is not in the input, or lead into a value that has since been replaced.
            with suppress(LookupError, TypeError, ValueError):
                holder, last = _holder(parent.values, path.split("."))
                if values.same(holder[last], child.input[key]):
                    holder[last] = child.votes.values[key]
                    parent.edited.add(path.partition(".")[0])


def _keep_approved_items(parent: Votes, graph: Graph, state: JsonObject, editing: list[_Child]) -> None:
    """In each list that was asked about item by item, leaves only the items that succeeded, with these edits."""
    edits = {
        child.run_id: child.votes.values[child.config.as_]
        for child in editing
        if isinstance(child.config, ForEachConfig) and child.config.as_ in child.votes.edited
    }
    for path, outputs in _lists_asked_about(graph, state, parent.values).items():
        # One item's results, from each node that went over the list.
        passed = [each for each in zip(*outputs, strict=True) if all(one["outcome"] == "success" for one in each)]
        items = [
            next((edits[one["run_id"]] for one in each if one["run_id"] in edits), each[0]["item"]) for each in passed
        ]
        parent.values = deepcopy(parent.values)
        holder, last = _holder(parent.values, path.split("."))
        if not values.same(holder[last], items):
            holder[last] = items
            parent.edited.add(path.partition(".")[0])


def _lists_asked_about(graph: Graph, state: JsonObject, final: JsonObject) -> dict[str, list[Json]]:
    """By a list's path among the final values: the output of each `for_each` that had exactly those items."""
    found = defaultdict(list)
    for node_id, config in graph.calls.items():
        if isinstance(config, ForEachConfig) and (path := templates.lone_path(config.items)):
            # The node may have been skipped, and a later step may have replaced its output or the list.
            with suppress(LookupError, TypeError, ValueError):
                holder, last = _holder(final, path.split("."))
                output = state[config.output_key or node_id]
                if values.same(holder[last], [each["item"] for each in output if each["run_id"] and each["outcome"]]):
                    found[path].append(output)
    return found


def _holder(value: Json, path: list[str]) -> tuple[Json, str | int]:
    """The object or list in which the path ends, and the key or index there."""
    step = int(path[0]) if isinstance(value, list) else path[0]
    return _holder(value[step], path[1:]) if path[1:] else (value, step)
