"""Finds a leaving user's unused seats on an open gate, and whether enough signers remain without them."""

from dataclasses import dataclass, replace

from orchestrator.core.gates import transitions
from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import reassignment, shortage
from orchestrator.core.users import Directory, User, user_tag
from orchestrator.definition.model.graph import Graph


@dataclass(frozen=True)
class Seat:
    stage: int
    # They are asked by name, or were handed the seat, and not just as one of a role.
    personal: bool
    # Without them too few can sign, even with the fallbacks.
    stranded: bool


def seats(graph: Graph, gate: Gate, leaver: User, others: Directory) -> list[Seat]:
    """The leaver's unused seats. In `others` the leaver must be disabled."""
    policy, own_tags = graph.policies[gate.node_id], set(map(user_tag, leaver.identities))
    if not policy.names_approvers:
        return []
    inherited = any(handover.to == leaver.name for handover in gate.handovers.values())
    found = []
    for stage in reassignment.stages_with_a_seat(gate, policy, leaver):
        panel = gate.panels[stage]
        then = replace(gate, panels={stage: replace(panel)})
        if stage != gate.stage:
            transitions.count_stage(then, policy, others, stage)
        then.escalated = True
        personal = inherited or not own_tags.isdisjoint(panel.approvers + panel.fallbacks)
        found.append(Seat(stage, personal, shortage.is_short(graph, then, others)))
    return found
