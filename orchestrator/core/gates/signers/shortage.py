"""Whether enough users are left to finish a gate's current stage."""

from orchestrator.core import visibility
from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.users import Directory, User
from orchestrator.definition.model.graph import Graph

# How many members of a role to read beyond those needed, since some may be disabled.
_SPARE = 8


def is_short(graph: Graph, gate: Gate, directory: Directory) -> bool:
    policy = graph.policies[gate.node_id]
    if policy.external or gate.unresolved:
        return not policy.external  # An external gate needs no signer, and nobody can sign an unresolved subject.
    missing = gate.panel.needed - gate.approvals
    if not (policy.names_approvers or policy.human_only or gate.barred or gate.panel.needed > 1):
        return False  # Any admin can sign, and the last one cannot be removed.
    tags = eligibility.signing_tags(gate)
    # A role may be large, and a few of its members are usually enough to tell.
    few = directory.some_members(tags, missing + len(gate.votes) + len(gate.barred) + _SPARE)
    if _count_signers(graph, gate, directory, few) >= missing:
        return False
    return _count_signers(graph, gate, directory, directory.members(tags)) < missing


def can_escalate(gate: Gate) -> bool:
    return bool(gate.panel.fallbacks) and not (gate.escalated or gate.unresolved)


def has_changed(graph: Graph, gate: Gate, directory: Directory) -> bool:
    """Whether the gate now has to escalate, stall or stop being stalled."""
    short = is_short(graph, gate, directory)
    return short != gate.stalled or (short and can_escalate(gate))


def _count_signers(graph: Graph, gate: Gate, directory: Directory, members: list[User]) -> int:
    """How many different users can still sign. Delegates are not counted, since they share their delegator's seat."""
    policy = graph.policies[gate.node_id]
    own = {
        user.name
        for user in eligibility.with_own_seat_free(gate, policy, members)
        if policy.names_approvers or visibility.admitted(user, graph.workflow.visible_to)
    }
    heirs = directory.members(gate.heir_tags)
    return len(own | {heir.name for heir in heirs if eligibility.find_seat(gate, policy, directory, heir.as_counted)})
