"""Who decided a gate, when and why, as `{$gate.ID.by}` and its like give it."""

from collections.abc import Iterable

from orchestrator.core.gates.records import DecisionRecord
from orchestrator_client.language import times
from orchestrator_client.values import JsonObject


def fields(records: Iterable[DecisionRecord]) -> JsonObject:
    """From one gate's records, oldest first. `by` is empty if the gate has not closed, or no stage applied."""
    approvals: list[DecisionRecord] = []
    found: JsonObject = {"by": [], "at": None, "reason": None, "outcome": None}
    for record in records:
        if record.operation == "approve" and not record.lapsed:
            approvals.append(record)
        if record.closed_gate:
            votes = _deciding(record, approvals)
            found = {
                "by": list(dict.fromkeys(vote.person or vote.actor for vote in votes)),
                "at": times.as_text(record.at),
                "reason": votes[-1].reason if votes else None,
                "outcome": record.outcome,
            }
            approvals = []
    return found


def _deciding(closing: DecisionRecord, approvals: list[DecisionRecord]) -> list[DecisionRecord]:
    if closing.operation in ("reject", "waive", "report"):
        return [closing]
    return approvals if closing.status == "passed" else []
