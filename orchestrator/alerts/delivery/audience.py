"""Who is told of a notice, and what they are told."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.alerts.wording import Alert
from orchestrator.core.gates import eligibility
from orchestrator.core.gates.records import Gate, Panel
from orchestrator.core.run import Run
from orchestrator.core.users import User, role_tag, user_tag
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import views
from orchestrator.store import rows
from orchestrator.store.runs import StoredRun
from orchestrator.store.users import StoredDirectory
from orchestrator_client import values
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class Audience:
    alert: Alert
    people: list[User]
    # Whether it is for the shared channels too.
    shared: bool = True
    gate: Gate | None = None
    # Whether it only urges a decision, and so is pointless once the stage is over or the person has signed.
    urging: bool = False
    # If it asks for a decision, the names of those who can give one.
    asked: frozenset[str] | None = None


def of(
    connection: Connection, now: float, graph: Graph, run: Run, notice: JsonObject, visible_to: list[str] | None
) -> Audience | None:
    """None if the notice is only for machines. Whether each person may see the run is judged on sending."""
    kind, event = notice["kind"], notice["event"] or {}
    directory = StoredDirectory(connection, now)
    requesters = [user_tag(name) for name in (run.started_by, run.requested_by) if name]
    if kind == "run_failed":
        # No shared channel hears of a hidden workflow, so those for whom it exists are told themselves.
        tags = [] if visible_to is None else [*requesters, *map(role_tag, visible_to)]
        return Audience(wording.failure(graph, run), directory.members(tags))
    if notice["gate"] is None or kind in ("gate_resolved", "gate_withdrawn"):
        return None

    gate = rows.GATE.load(values.dumps(notice["gate"]))
    # The snapshot is from the end of the command, by when the next stage may have begun.
    latest_stage, gate.stage = gate.stage, event.get("data", {}).get("stage", gate.stage)
    policy, shown = graph.policies[gate.node_id], views.gate(graph, run, gate, directory)
    signers = [] if policy.external else eligibility.eligible(gate, policy, directory)
    if kind == "gate_commented":
        others = directory.members([*requesters, *(user_tag(vote.person) for vote in gate.votes)])
        people = {each.name: each for each in signers + others if user_tag(event["actor"]) not in each.tags}
        return Audience(wording.comment(graph, run, shown, event), list(people.values()), shared=False, gate=gate)
    if policy.external:
        return None
    if kind == "gate_timed_out" and event["data"]["action"] != "escalate":
        alert = wording.timeout(graph, run, shown, event["data"]["action"], moved_on=latest_stage != gate.stage)
        return Audience(alert, signers, gate=gate)

    closed = open_gate(connection, run.id, gate.number) is None
    alert = wording.request(graph, run, shown, kind, event, closed=closed)
    asked = frozenset(() if closed or gate.unresolved else (each.name for each in signers))
    request = Audience(alert, signers, gate=gate, asked=asked)
    match kind:
        case "gate_opened" | "stage_opened":
            return request
        case "gate_reminded":
            return replace(request, urging=True)
        case "gate_escalated":
            return replace(request, people=_fallbacks(graph, gate, directory) or signers, urging=True)
        case "gate_timed_out":
            # Its escalation follows, and tells everybody else.
            told = {each.name for each in _fallbacks(graph, gate, directory) or signers}
            rest = [each for each in signers if each.name not in told]
            return replace(request, people=rest, shared=False, urging=True)
        case "gate_reassigned":
            return replace(request, people=directory.members([user_tag(event["data"]["to"])]), shared=False)
    return None


def open_gate(connection: Connection, run_id: str, number: int) -> Gate | None:
    stored = StoredRun.load(connection, run_id)
    return stored.records.gates.get(number) if stored else None


def _fallbacks(graph: Graph, gate: Gate, directory: StoredDirectory) -> list[User]:
    alone = replace(gate, panels={gate.stage: Panel(gate.panel.fallbacks, [])})
    return eligibility.eligible(alone, graph.policies[gate.node_id], directory)
