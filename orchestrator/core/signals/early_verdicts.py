"""Commands from an external gate about verdicts that arrived before it opened, and were kept."""

from orchestrator.core.families import commands
from orchestrator.core.gates.records import Gate
from orchestrator.core.signals import records
from orchestrator.core.turn import Turn


def look_for(turn: Turn, gate: Gate) -> None:
    """Asks whether a verdict was kept for a gate that has just opened."""
    if address := _address(turn, gate):
        turn.send(address, commands.LookForKept(turn.run.id, gate.number, turn.now))


def discard(turn: Turn, gate: Gate) -> None:
    """Drops the kept verdict once the gate has had a newer one, so that the old one cannot pass another gate."""
    if address := _address(turn, gate):
        turn.send(address, commands.DiscardKept(turn.now))


def _address(turn: Turn, gate: Gate) -> str | None:
    policy = turn.graph.policies[gate.node_id]
    if not (policy.external and policy.config.subject_binding and gate.subject) or gate.unresolved:
        return None
    return records.verdict_address(policy.gate_id(gate.node_id), gate.subject)
