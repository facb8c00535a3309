"""What the receipt of a decided gate says."""

from orchestrator.core.gates.records import DecisionRecord, Gate, Receipt, Vote
from orchestrator.core.run import POLICY, TIMEOUT, Actor
from orchestrator.core.turn import Turn
from orchestrator.core.users import find
from orchestrator_client.language import times
from orchestrator_client.receipts import digests
from orchestrator_client.values import JsonObject


def issue(turn: Turn, gate: Gate, seq: int, outcome: str, closed_by: Actor, *, approved: bool) -> None:
    """`seq` is that of the `gate_resolved` event. `gate.values` must hold all that was signed."""
    run = turn.run
    by, votes = _deciders(turn, gate, closed_by, approved)
    claims: JsonObject = {
        "iat": int(turn.now),
        "jti": turn.activation_id(gate),
        "run_id": run.id,
        "workflow_id": None if run.is_request else run.workflow_id,
        "workflow_version": None if run.is_request else run.version,
        "definition_sha256": turn.graph.definition_sha256,
        "node_id": gate.node_id,
        "approved": approved,
        "outcome": outcome,
        "by": by,
        "votes": list(map(_claim, votes)),
        "subject_sha256": None if gate.subject is None else digests.sha256(gate.subject),
        "values_sha256": {key: digests.sha256(value) for key, value in gate.values.items()},
    }
    if run.is_request:  # A workflow's prompt is covered by its definition and the values.
        claims["prompt_sha256"] = digests.sha256(run.prompt)
    token = turn.sign_receipt(claims)
    turn.records.receipts[seq] = Receipt(seq, gate.number, gate.node_id, token, None if token else claims)


def _deciders(turn: Turn, gate: Gate, closed_by: Actor, approved: bool) -> tuple[str, list[Vote]]:
    """The claim `by`, and the votes that counted."""
    if closed_by is POLICY:
        return "policy", []
    if closed_by is TIMEOUT:
        return "timeout", gate.votes if approved else []
    closing = _closing_record(turn, gate)
    if gate.votes and gate.votes[-1].record_seq == closing.seq:
        votes = gate.votes
        if any(sum(vote.stage == stage for vote in votes) < gate.panels[stage].needed for stage in gate.stages):
            return "timeout", votes  # A stage's deadline passed it.
    else:  # One decision closed it: a rejection, a waiver, a report, or an edit by the only signer needed.
        votes = [_as_vote(closing)]
    if closing.operation == "waive":
        return "waiver", votes
    by_people = closing.operation != "report" and all(_is_human(turn, vote) for vote in votes)
    return "people" if by_people else "machine", votes


def _closing_record(turn: Turn, gate: Gate) -> DecisionRecord:
    records = (turn.records.decisions.peek(event.seq) for event in reversed(turn.events))
    return next(each for each in records if each and each.closed_gate and each.node_id == gate.node_id)


def _as_vote(record: DecisionRecord) -> Vote:
    person = record.person or record.actor
    seat = record.on_behalf_of or person
    return Vote(record.actor, person, seat, record.stage, record.at, "", {}, record.seq, record.by_human)


def _is_human(turn: Turn, vote: Vote) -> bool:
    if vote.by_human is not None:
        return vote.by_human
    user = find(turn.directory, vote.person)
    return user is not None and user.kind == "human"


def _claim(vote: Vote) -> JsonObject:
    on_behalf_of = None if vote.seat == vote.person else vote.seat
    return {"actor": vote.person, "on_behalf_of": on_behalf_of, "stage": vote.stage, "at": times.as_text(vote.at)}
