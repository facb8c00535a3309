"""Who is told of a notice, and what they are told."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.alerts.wording import Alert
from orchestrator.core import visibility
from orchestrator.core.gates.records import Gate, Panel
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Run
from orchestrator.core.users import User, role_tag, user_tag
from orchestrator.definition.model.graph import Graph
from orchestrator.display import facts
from orchestrator.engine import views
from orchestrator.store import rows
from orchestrator.store.identity.users import StoredDirectory
from orchestrator_client import values
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class Audience:
    alert: Alert
    users: list[User]
    # Whether it is for the shared channels too.
    shared: bool = True
    gate: Gate | None = None
    needs_decision: bool = False
    # A reminder or escalation is never sent once the stage is over or its recipient has signed.
    is_reminder: bool = False


def of(
    connection: Connection, now: float, graph: Graph, run: Run, notice: JsonObject, visible_to: list[str] | None
) -> Audience | None:
    """None if only the webhook gets the notice. Whether each user may see the run is checked when sending."""
    kind, event = notice["kind"], notice["event"] or {}
    directory = StoredDirectory(connection, now)
    requesters = visibility.requester_tags(run)
    if kind == "run_failed" and run.error_code == "parent_failed":
        return None  # The parent's own alert tells of it, once for all of its children.
    if kind == "run_failed":
        # A hidden workflow is never posted to a shared channel, so its requesters and role members are told directly.
        tags = [] if visible_to is None else [*requesters, *map(role_tag, visible_to)]
        return Audience(wording.failure(graph, run), directory.members(tags))
    if notice["gate"] is None or kind in ("gate_resolved", "gate_withdrawn"):
        return None

    gate = rows.GATE.load(values.dumps(notice["gate"]))
    # The gate was saved at the end of the command, when it may have reached a later stage than the event's.
    latest_stage, gate.stage = gate.stage, event.get("data", {}).get("stage", gate.stage)
    policy, shown = graph.policies[gate.node_id], views.gate(graph, run, gate, directory)
    signers = [] if policy.external else eligibility.eligible(gate, policy, directory)
    if kind == "gate_commented":
        others = directory.members([*requesters, *(user_tag(vote.person) for vote in gate.votes)])
        readers = {each.name: each for each in signers + others if user_tag(event["actor"]) not in each.tags}
        return Audience(wording.comment(graph, run, shown, event), list(readers.values()), shared=False, gate=gate)
    if policy.external:
        return None
    if kind == "gate_stalled":
        asked = [tag.replace(":", " ", 1) for tag in eligibility.signing_tags(gate)]
        alert = wording.stalled(graph, run, shown, asked, [each.name for each in signers])
        return Audience(alert, directory.members([role_tag("admin")]), gate=gate)
    displayed = facts.of_gate(policy, gate)
    if kind == "gate_timed_out" and event["data"]["action"] != "escalate":
        alert = wording.timeout(
            graph, run, shown, displayed, event["data"]["action"], moved_on=latest_stage != gate.stage
        )
        return Audience(alert, signers, gate=gate)

    alert = wording.request(graph, run, shown, displayed, kind, event)
    request = Audience(alert, signers, gate=gate, needs_decision=True)
    match kind:
        case "gate_opened" | "stage_opened":
            return request
        case "gate_reminded":
            return replace(request, is_reminder=True)
        case "gate_escalated":
            return replace(request, users=_fallbacks(graph, gate, directory) or signers, is_reminder=True)
        case "gate_timed_out":
            # The escalation that follows alerts the fallbacks and the shared channels, so leave them out here.
            escalated_to = {each.name for each in _fallbacks(graph, gate, directory) or signers}
            rest = [each for each in signers if each.name not in escalated_to]
            return replace(request, users=rest, shared=False, is_reminder=True)
        case "gate_reassigned":
            return replace(request, users=directory.members([user_tag(event["data"]["to"])]), shared=False)
    return None


def _fallbacks(graph: Graph, gate: Gate, directory: StoredDirectory) -> list[User]:
    fallbacks_only = replace(gate, panels={gate.stage: Panel(gate.panel.fallbacks, [])})
    return eligibility.eligible(fallbacks_only, graph.policies[gate.node_id], directory)
