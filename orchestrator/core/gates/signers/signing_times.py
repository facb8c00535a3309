"""Since when somebody has been able to sign a gate, from which their time to decide is counted."""

from orchestrator.core.gates.records import Gate
from orchestrator.core.users import Directory, find


def seat_open_since(gate: Gate, seat: str, directory: Directory) -> float:
    """The start of the stage; or its escalation for a fallback, and the handover for a seat that was reassigned."""
    earlier_votes = [vote.at for vote in gate.votes if vote.stage < gate.stage]
    # A gate that was stored before stages kept their start has only its votes to go by.
    moments = [gate.stage_began_at or max([gate.opened_at, *earlier_votes])]
    if handover := gate.handovers.get(seat):
        moments.append(handover.at)
    if gate.escalated and gate.escalated_at:
        holder = handover.seat if handover else find(directory, seat)
        if holder and holder.tags.isdisjoint(gate.panel.approvers) and not holder.tags.isdisjoint(gate.panel.fallbacks):
            moments.append(gate.escalated_at)
    return max(moments)
