"""Decides a gate, for every surface. All checks run before anything changes."""

from dataclasses import dataclass, replace

from orchestrator.core import input_checks, live_steps
from orchestrator.core.gates import idempotency, transitions
from orchestrator.core.gates.records import Decision, DecisionRecord, Gate, Vote
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.gates.values import edits, forms, material_keys
from orchestrator.core.graph import edges
from orchestrator.core.run import Actor
from orchestrator.core.signals import early_verdicts
from orchestrator.core.turn import Turn
from orchestrator.core.users import User
from orchestrator.definition.model.policy import Policy
from orchestrator.definition.model.workflow import Edge
from orchestrator_client import values
from orchestrator_client.errors import (
    Conflict,
    GateClosed,
    InvalidRequest,
    NotEligible,
    SubjectMismatch,
    SubjectUnresolved,
    WrongGateType,
)

# The fields of a decision that are copied into its `gate_voted` event, if they are set.
_CARRIED = ("input", "reason", "subject", "evidence_ids", "source", "response_hash", "result", "poll_id", "observed_at")


@dataclass(frozen=True)
class Voter:
    user: User
    actor: Actor
    # The user, such as a bridge, who sent the decision in the voter's name.
    relay: User | None = None
    # Whether they sent this decision together with others.
    in_bulk: bool = False

    @property
    def relayed_by_agent(self) -> bool:
        return self.relay is not None and self.relay.kind == "agent"


@dataclass(frozen=True)
class Decided:
    record: DecisionRecord
    idempotent: bool


def decide(turn: Turn, voter: Voter, decision: Decision, last_seen_step: int) -> Decided:
    """Due timers must have been applied. A gate that opened after `last_seen_step` is not the one that was meant."""
    gate = idempotency.locate(turn, voter.user, decision)
    if isinstance(gate, DecisionRecord):
        return Decided(gate, idempotent=True)
    policy = turn.graph.policies[gate.node_id]
    _check_target(gate, policy, decision, last_seen_step)
    if earlier := idempotency.repeat_at(turn, gate, voter.user, decision):
        return Decided(earlier, idempotent=True)
    if turn.is_stopped_from_above():
        raise GateClosed(f"Gate '{gate.node_id}' is being withdrawn: a run above this one has stopped waiting for it")
    seat = _check_voter(turn, gate, policy, voter, decision)
    _check_subject(gate, policy, decision)
    outcome = _check_outcome(gate, policy, decision)
    _check_input(turn, gate, policy, decision, outcome)
    changed = [] if decision.operation == "reject" else edits.edited_keys(turn, gate, decision.input)
    edited = edits.draft_edited(turn, gate, decision.input) if changed else None

    record = _record(turn, gate, voter, seat, decision, outcome)
    gate.subject = gate.subject or decision.subject
    if decision.operation == "report":
        _report(turn, gate, voter, record, outcome)
    elif decision.operation == "reject":
        turn.run.rejected_gates.add(gate.node_id)
        record.status, record.closed_gate = "rejected", True
        transitions.reject(turn, gate, outcome, decision.input, voter.actor)
    elif edited:
        _edit(turn, gate, edited, voter, decision, record, changed)
    elif decision.operation == "waive":
        _pass(turn, gate, voter, record)
    else:
        _vote(turn, gate, voter, seat, record)
    return Decided(record, idempotent=False)


def _check_target(gate: Gate, policy: Policy, decision: Decision, last_seen_step: int) -> None:
    if gate.number > last_seen_step:
        raise GateClosed(f"The run moved on to gate '{gate.node_id}' before this decision arrived; look at it first")
    if decision.node_id not in (None, gate.node_id):
        raise InvalidRequest(f"That activation belongs to the node '{gate.node_id}', not to '{decision.node_id}'")
    if decision.gate_id not in (None, gate_id := policy.gate_id(gate.node_id)):
        raise InvalidRequest(f"The gate_id of the node '{gate.node_id}' is '{gate_id}', not '{decision.gate_id}'")
    if policy.external and decision.operation in ("approve", "reject"):
        raise WrongGateType(f"Gate '{gate.node_id}' waits for a machine's result; a person can only waive it")
    if not policy.external and decision.operation == "report":
        raise WrongGateType(f"Gate '{gate.node_id}' waits for a person; a machine's result cannot decide it")
    if (decision.operation == "report") != (decision.result is not None):
        raise InvalidRequest("A machine's report needs a `result`, and no other decision takes one")


def _check_voter(turn: Turn, gate: Gate, policy: Policy, voter: Voter, decision: Decision) -> User:
    """Returns the user whose seat the decision fills."""
    user = voter.user
    if decision.operation == "report":
        return user
    if voter.in_bulk and not policy.allows_bulk:
        raise NotEligible(f"Gate '{gate.node_id}' cannot be decided together with others; decide it by itself")
    if policy.human_only and voter.relayed_by_agent:
        raise eligibility.refusal(gate, policy, turn.directory, "an agent cannot relay a decision that needs a human")
    if decision.operation != "waive":
        approving = decision.operation == "approve"
        wanted = decision.on_behalf_of
        return eligibility.require_seat(gate, policy, turn.directory, user, approving=approving, wanted=wanted)
    if why := eligibility.objection_to_waiver(gate, policy, user):
        raise NotEligible(f"Gate '{gate.node_id}' cannot be waived: {why}")
    return user


def _check_subject(gate: Gate, policy: Policy, decision: Decision) -> None:
    kind, subject = policy.config.subject_kind, decision.subject
    if gate.unresolved:
        raise SubjectUnresolved(
            f"gate subject unresolved: it has no {', '.join(gate.unresolved)}, so it can only time out or be cancelled"
        )
    if kind is None:
        if subject is not None:
            raise SubjectMismatch(f"gate subject mismatch: gate '{gate.node_id}' has no subject; send none")
        return
    if gate.subject is not None and not values.same(gate.subject, subject):
        raise SubjectMismatch(f"gate subject mismatch: a decision here must carry {values.dumps(gate.subject)[:1000]}")
    if subject is None or subject.get("type") != kind:
        raise SubjectMismatch(f"gate subject mismatch: a decision here must carry a subject of type '{kind}'")
    if decision.operation != "report" and not (decision.reason or "").strip():
        raise InvalidRequest("A decision about a subject needs a reason")


def _check_outcome(gate: Gate, policy: Policy, decision: Decision) -> str:
    outcome = idempotency.outcome_of(policy, decision)
    choices = policy.rejecting_outcomes if decision.operation == "reject" else policy.approving_outcomes
    if decision.operation != "report" and outcome not in choices:
        raise InvalidRequest(f"'{outcome}' is not an outcome of this decision; choose from: {', '.join(choices)}")
    if decision.operation == "approve" and gate.votes and gate.votes[0].outcome != outcome:
        raise Conflict(f"Earlier votes chose the outcome '{gate.votes[0].outcome}'; choose it too, or reject")
    return outcome


def _check_input(turn: Turn, gate: Gate, policy: Policy, decision: Decision, outcome: str) -> None:
    if policy.external and decision.input:
        raise InvalidRequest(f"Gate '{gate.node_id}' is an external gate, and takes no input")
    approving = decision.operation != "reject"
    edits.check_input(turn, gate, decision.input, outcome, approving=approving)
    input = gate.held | decision.input if approving else decision.input
    if input:
        edits.check_unsigned(turn, input, cleared=_cleared_by(turn, gate, outcome))
    if input or decision.subject:
        updates = transitions.updates(policy, replace(gate, subject=decision.subject), outcome, input, approved=True)
        input_checks.check_room(turn, updates)


def _cleared_by(turn: Turn, gate: Gate, outcome: str) -> frozenset[str]:
    """The nodes that this outcome's loop would clear. Their gates ask again, so their signed values may change."""
    try:
        route = edges.choose(turn, gate.node_id, outcome)
    except edges.DeadEnd:
        return frozenset()
    return turn.graph.onward(route.target) if isinstance(route, Edge) else frozenset()


def _record(turn: Turn, gate: Gate, voter: Voter, seat: User, decision: Decision, outcome: str) -> DecisionRecord:
    stood_in_for = seat.name if seat.name != voter.user.name else None
    data = {name: value for name in _CARRIED if (value := getattr(decision, name))}
    data |= {"on_behalf_of": stood_in_for} if stood_in_for else {}
    data |= {"relayed_by": voter.relay.name} if voter.relay else {}
    approved = decision.operation in ("approve", "waive") or decision.result == "passed"
    data |= {"approved": approved, "operation": decision.operation, "outcome": outcome, "stage": gate.stage}
    event = turn.emit("gate_voted", gate, voter.actor, **data)
    request = idempotency.request_digest(decision)
    accepted = forms.required_defaults(turn, gate) | gate.held if approved else {}
    record = DecisionRecord(
        seq=event.seq,
        number=gate.number,
        node_id=gate.node_id,
        at=turn.now,
        operation=decision.operation,
        status="pending",
        actor=voter.actor.name,
        person=voter.user.name,
        on_behalf_of=stood_in_for,
        credential=voter.actor.credential,
        stage=gate.stage,
        outcome=outcome,
        input=decision.input,
        signed=material_keys.signed_values(turn, gate, accepted | decision.input),
        subject=decision.subject,
        reason=decision.reason,
        evidence_ids=decision.evidence_ids or [f"ev_{request}"],
        response_hash=decision.response_hash or request,
        source=decision.source,
        poll_id=decision.poll_id,
        retry_key=idempotency.retry_key(voter.user, decision),
        request=request,
        by_human=voter.user.kind == "human" and not voter.relayed_by_agent,
    )
    turn.records.decisions[record.seq] = record
    return record


def _report(turn: Turn, gate: Gate, voter: Voter, record: DecisionRecord, verdict: str) -> None:
    early_verdicts.discard(turn, gate)
    if verdict == "passed":
        _pass(turn, gate, voter, record)
    elif verdict == "failed" or turn.graph.has_edge(gate.node_id, verdict):
        record.closed_gate = True
        transitions.reject(turn, gate, verdict, {}, voter.actor)
    else:
        live_steps.keep_gate(turn, gate)
    record.status = verdict


def _vote(turn: Turn, gate: Gate, voter: Voter, seat: User, record: DecisionRecord) -> None:
    outcome = record.outcome or ""
    edits.hold(turn, gate, record.input)
    who = (voter.actor.name, voter.user.name, seat.name)
    gate.votes.append(Vote(*who, gate.stage, turn.now, outcome, record.input, record.seq, record.by_human))
    if gate.approvals < gate.panel.needed:
        if seat.name != voter.user.name:  # A stand-in counts once, so their own seat is lost too.
            transitions.handle_shortage(turn, gate)
        live_steps.keep_gate(turn, gate)
    elif not transitions.next_stage(turn, gate):
        _pass(turn, gate, voter, record)


def _pass(turn: Turn, gate: Gate, voter: Voter, record: DecisionRecord) -> None:
    edits.hold(turn, gate, record.input)
    record.status, record.closed_gate = "waived" if record.operation == "waive" else "passed", True
    transitions.approve(turn, gate, record.outcome or "", voter.actor)


def _edit(
    turn: Turn, gate: Gate, edited: Gate, voter: Voter, decision: Decision, record: DecisionRecord, changed: list[str]
) -> None:
    """Passes the gate if the editor's decision alone is enough for the new values. Otherwise opens it anew."""
    policy, user = turn.graph.policies[gate.node_id], voter.user
    record.edited_keys = changed
    if policy.config.subject_binding is None:
        edited.subject = gate.subject
    # If the edit changed the subject, the editor's approval named the old subject and does not count for the new one.
    same_subject = values.same(edited.subject, gate.subject)
    transitions.count_stage(edited, policy, turn.directory, edited.stages[0])
    if decision.operation == "waive":
        suffices = not eligibility.why_barred(edited, policy, user)
    else:
        judged = replace(edited, escalated=gate.escalated)
        alone = len(edited.stages) == 1 and edited.panel.needed == 1
        suffices = alone and bool(eligibility.find_seat(judged, policy, turn.directory, user))
    if same_subject and suffices:
        live_steps.lapse_votes(turn, gate)  # They signed the old values.
        gate.prompt = edited.prompt
        _pass(turn, gate, voter, record)
        return
    who = voter.actor.name if decision.input.keys() >= set(changed) else "a signer"
    transitions.open_anew(turn, gate, edited, f"{who} changed {', '.join(changed)}")
    seat = eligibility.find_seat(edited, policy, turn.directory, user, wanted=decision.on_behalf_of)
    if seat and same_subject and decision.operation == "approve":
        record.stage, record.on_behalf_of = edited.stage, None if seat.name == user.name else seat.name
        _vote(turn, edited, voter, seat, record)
    else:
        record.lapsed = True
