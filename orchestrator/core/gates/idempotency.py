"""Which gate a decision is about, and whether it has been made before."""

from orchestrator.core import live_steps
from orchestrator.core.gates.records import Decision, DecisionRecord, Gate
from orchestrator.core.run import split_activation_id
from orchestrator.core.turn import Turn
from orchestrator.core.users import User
from orchestrator.definition.model.policy import Policy
from orchestrator_client import values
from orchestrator_client.errors import AmbiguousGate, Conflict, GateClosed, InvalidRequest, NotFound, NotPaused


def retry_key(user: User, decision: Decision) -> str | None:
    return values.digest([user.name, decision.idempotency_key]) if decision.idempotency_key else None


def request_digest(decision: Decision) -> str:
    return values.digest(vars(decision))


def outcome_of(policy: Policy, decision: Decision) -> str:
    if decision.result:
        return decision.result
    choices = policy.rejecting_outcomes if decision.operation == "reject" else policy.approving_outcomes
    return choices[0] if decision.outcome is None else decision.outcome


def locate(turn: Turn, user: User, decision: Decision) -> Gate | DecisionRecord:
    """The open gate that a decision is about, or else the record of the decision that it repeats."""
    key = retry_key(user, decision)
    if key and (earlier := turn.records.decisions.where(retry_key=key)):
        if earlier[0].request != request_digest(decision):
            raise Conflict("This Idempotency-Key came with another decision before; use a new key for a new decision")
        return earlier[0]
    if decision.activation_id is None:
        return open_gate(turn, None, decision.node_id)
    number = _step_number(turn, decision.activation_id)
    if gate := turn.records.gates.get(number):
        return gate
    closing = turn.records.decisions.where(number=number, closed_gate=True)
    if decision.operation == "report":
        same_source = _with_poll_id(turn, number, decision)
    else:
        same_source = turn.records.decisions.where(number=number, person=user.name)
    for record in sorted(closing + same_source, key=lambda record: record.seq, reverse=True):
        if _repeats(turn, record, user, decision):
            return record
    raise _closed_error(decision.activation_id, closing)


def open_gate(turn: Turn, activation_id: str | None, node_id: str | None) -> Gate:
    """The open gate that is named, or else the one human gate on which the run is paused."""
    if activation_id is not None:
        if gate := turn.records.gates.get(_step_number(turn, activation_id)):
            return gate
        raise _closed_error(activation_id, [])
    if node_id is not None:
        if node_id not in turn.graph.policies:
            raise InvalidRequest(f"'{node_id}' is not a gate of this workflow")
        if found := turn.records.gates.where(node_id=node_id):
            return found[0]
        raise GateClosed(f"Gate '{node_id}' is not open; the run is {turn.run.status}")
    if turn.run.status != "paused":
        raise NotPaused(f"The run is {turn.run.status}, not paused. To decide an open gate, name its activation_id")
    human = [gate for gate in live_steps.open_gates(turn) if not turn.graph.policies[gate.node_id].external]
    if not human and turn.run.family and turn.run.family.paused_calls:
        raise AmbiguousGate(
            "The run waits for its child runs, so decide on one of those; its waiting steps list them in child_run_ids"
        )
    if not human:
        raise AmbiguousGate("The run waits only for a machine's verdict. To waive that gate, name its node_id")
    if len(human) > 1:
        names = ", ".join(gate.node_id for gate in human[:10])
        raise AmbiguousGate(f"The run waits at {len(human)} human gates ({names}); name a node_id or activation_id")
    return human[0]


def repeat_at(turn: Turn, gate: Gate, user: User, decision: Decision) -> DecisionRecord | None:
    """The earlier record, if this decision repeats one at an open gate. Refuses a conflicting or late decision."""
    if decision.operation == "report":
        return _repeated_poll(_with_poll_id(turn, gate.number, decision), decision)
    own = [vote for vote in gate.votes if vote.person == user.name and decision.stage in (None, vote.stage)]
    if own and decision.operation == "approve":
        for vote in reversed(own):
            if _has_same_content(turn, record := turn.records.decisions[vote.record_seq], decision):
                return record
        later = f"; to sign stage {gate.stage} too, name that stage" if own[-1].stage != gate.stage else ""
        raise Conflict(f"'{user.name}' has already approved gate '{gate.node_id}' with other values{later}")
    if decision.stage not in (None, gate.stage):
        raise GateClosed(f"Stage {decision.stage} of gate '{gate.node_id}' is not open; it is at stage {gate.stage}")
    return None


def _step_number(turn: Turn, activation_id: str) -> int:
    run_id, number = split_activation_id(activation_id)
    if run_id != turn.run.id or not 0 < number <= turn.run.last_step:
        raise NotFound(f"The run has no activation '{activation_id}'; its open gates are in `pending_gates`")
    return number


def _closed_error(activation_id: str, records: list[DecisionRecord]) -> GateClosed:
    closing = next((record for record in records if record.closed_gate), None)
    what = f"was closed by {closing.actor} ({closing.status})" if closing else "is no longer an open gate"
    return GateClosed(f"Activation '{activation_id}' {what}; look at the run to see what is open now")


def _repeats(turn: Turn, record: DecisionRecord, user: User, decision: Decision) -> bool:
    if decision.node_id not in (None, record.node_id):
        return False
    if decision.operation == "report" and _repeated_poll([record], decision):
        return True
    # An edit counts for the first stage of the gate that it opens, whichever stage it named.
    same_stage = decision.stage in (None, record.stage) or record.request == request_digest(decision)
    own = decision.operation != "report" and record.person == user.name and same_stage
    return (own or (decision.anybody_may_repeat and record.closed_gate)) and _has_same_content(turn, record, decision)


def _has_same_content(turn: Turn, record: DecisionRecord, decision: Decision) -> bool:
    outcome = outcome_of(turn.graph.policies[record.node_id], decision)
    said = [record.operation, record.outcome, record.subject, record.input]
    return values.same(said, [decision.operation, outcome, decision.subject, decision.input])


def _with_poll_id(turn: Turn, number: int, decision: Decision) -> list[DecisionRecord]:
    return turn.records.decisions.where(number=number, poll_id=decision.poll_id) if decision.poll_id else []


def _repeated_poll(records: list[DecisionRecord], decision: Decision) -> DecisionRecord | None:
    for record in records:
        if decision.poll_id and record.poll_id == decision.poll_id:
            if record.response_hash != decision.response_hash:
                raise Conflict(f"Poll '{decision.poll_id}' was reported with another response; use a new poll_id")
            return record
    return None
