"""Where requests wait: for each gate and each user, how many were decided, how quickly, and how many are open."""

from collections import Counter

from sqlalchemy import Connection

from orchestrator.core import visibility
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import split_activation_id
from orchestrator.definition import change_requests
from orchestrator.definition.checks import call_faults
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.workflow import saved_id
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import gate_batches
from orchestrator.store.definitions import workflows
from orchestrator.store.gates import insights
from orchestrator.store.gates.insights import ENDINGS, Filter, Times
from orchestrator.store.identity.preloaded_directory import PreloadedDirectory
from orchestrator_client import models
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.request_ids import is_request

__all__ = ["Filter", "gate_names", "report"]

MOST_LISTED = 500
_MOST_KINDS_OF_OPEN_GATE = 5_000


def report(engine: Engine, caller: Caller, wanted: Filter) -> models.Insights:
    caller.require("audit")
    access.check_storable(wanted.workflow_id)
    if wanted.since is not None and wanted.until is not None and wanted.since > wanted.until:
        raise InvalidRequest("The period ends before it begins; swap its two ends")
    with engine.database.snapshot() as connection:
        gates, more_gates = _gates(connection, wanted)
        waiting, more_waiting = _waiting(engine, connection, wanted)
        decided = Counter(insights.votes(connection, wanted))
        names = sorted(waiting.keys() | decided.keys(), key=lambda name: (-waiting[name], -decided[name], name))
        people = [
            models.PersonInsight(
                name=name,
                decided=decided[name],
                median_seconds=Times.of_user(connection, wanted, name, decided[name]).median(),
                waiting=waiting[name],
            )
            for name in names[:MOST_LISTED]
        ]
    return models.Insights(gates=gates, people=people, truncated=more_gates or more_waiting or len(names) > len(people))


def gate_names(engine: Engine, gates: list[models.GateInsight]) -> dict[tuple[str, str], tuple[str, str]]:
    """The workflow's name and the gate's label in the newest version, or else their ids."""
    found = {(each.workflow_id, each.node_id): (each.workflow_id, each.node_id) for each in gates}
    with engine.database.connect() as connection:
        saved = {id: workflows.newest(connection, id) for id in {saved_id(workflow_id) for workflow_id, _ in found}}
        for workflow_id, node_id in found:
            if newest := saved[saved_id(workflow_id)]:
                outer = engine.graph(connection, newest.id, newest.version)
                graph = outer if workflow_id == newest.id else _written_in(outer, workflow_id)
                label = _label(graph, workflow_id, node_id) if graph and node_id in graph.nodes else node_id
                found[workflow_id, node_id] = (graph or outer).workflow.name, label
    return found


def _label(graph: Graph, workflow_id: str, node_id: str) -> str:
    """Every request's gate has the same id, so a request's policy is named after the keys that it shows."""
    if not is_request(workflow_id):
        return graph.label(node_id)
    if change_requests.is_change(workflow_id):
        return change_requests.NAME
    keys = [each.key for each in graph.policies[node_id].shown]
    return f"Requests with {', '.join(keys)}" if keys else "Requests"


def _written_in(graph: Graph, workflow_id: str) -> Graph | None:
    """The graph with that id: this one or an inline workflow of it. None if this version no longer has it."""
    if graph.workflow.id == workflow_id:
        return graph
    return next(filter(None, (_written_in(inner, workflow_id) for _, inner in call_faults.inline_graphs(graph))), None)


def _gates(connection: Connection, wanted: Filter) -> tuple[list[models.GateInsight], bool]:
    """Those with the most open requests first, and whether some are left out."""
    closed, still_open = insights.closed_gates(connection, wanted), Counter(insights.open_gates(connection, wanted))
    opened = still_open + Counter({gate: counts["closed"] for gate, counts in closed.items()})
    found = []
    for gate in sorted(opened, key=lambda gate: (-still_open[gate], -opened[gate], gate))[:MOST_LISTED]:
        endings = {ending: closed.get(gate, {}).get(ending, 0) for ending in ENDINGS}
        times = Times.of_gate(connection, wanted, gate, sum(endings.values()))
        found.append(
            models.GateInsight(
                workflow_id=gate[0],
                node_id=gate[1],
                opened=opened[gate],
                open=still_open[gate],
                median_seconds=times.median(),
                p90_seconds=times.p90(),
                **endings,
            )
        )
    return found, len(opened) > len(found)


def _waiting(engine: Engine, connection: Connection, wanted: Filter) -> tuple[Counter[str], bool]:
    """How many open gates each user can sign now. Of gates with the same signers, only one is judged."""
    groups = insights.alike_open_gates(connection, wanted, _MOST_KINDS_OF_OPEN_GATE + 1)
    sizes = {split_activation_id(each.activation): each.size for each in groups[:_MOST_KINDS_OF_OPEN_GATE]}
    directory, waiting = PreloadedDirectory(connection, engine.now()), Counter[str]()
    for each in gate_batches.read(engine, connection, directory, list(sizes)):
        policy, visible_to = each.graph.policies[each.gate.node_id], each.graph.workflow.visible_to
        for user in [] if each.gate.unresolved else eligibility.eligible(each.gate, policy, directory):
            if policy.names_approvers or visibility.admitted(user, visible_to):
                waiting[user.name] += sizes[each.run.id, each.gate.number]
    return waiting, len(groups) > len(sizes)
