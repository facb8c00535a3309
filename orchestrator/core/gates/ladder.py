"""Timers: a gate's reminders, escalations and deadlines, and the order in which a run's timers fire."""

import heapq
from collections.abc import Iterable

from orchestrator.core import live_steps
from orchestrator.core.gates import transitions
from orchestrator.core.gates.records import DecisionRecord, Gate, Rung
from orchestrator.core.gates.values import edits, material_keys
from orchestrator.core.graph import work
from orchestrator.core.graph.advance import drain
from orchestrator.core.graph.edges import TIMED_OUT
from orchestrator.core.run import PARENT, TIMEOUT, Work
from orchestrator.core.turn import Turn
from orchestrator.definition.model.gates import OnTimeout
from orchestrator.definition.model.policy import Policy
from orchestrator_client.errors import EvaluationError, InvalidRequest


def fire_due(turn: Turn, work_numbers: Iterable[int] = ()) -> int:
    """Applies, in time order, the due timers of the run's gates and of that work. Returns how many fired."""
    run, records = turn.run, turn.records
    gates_are_due = run.gates_due_at is not None and run.gates_due_at <= turn.now
    numbers = list(work_numbers)
    records.work.load(numbers)
    timed: list[Work | Gate] = [records.work[number] for number in numbers if number in records.work]
    timed += live_steps.open_gates(turn) if gates_are_due else []
    due = [(each.due_at, each.number, each) for each in timed if each.due_at is not None and each.due_at <= turn.now]
    if due and not run.ended and turn.is_stopped_from_above(or_failed=False):
        # No reminder is sent and no deadline passes a gate while a cancellation is still spreading.
        live_steps.cancel_run(turn, PARENT, reason="A run above it was cancelled")
        return 1
    heapq.heapify(due)
    fired = 0
    while due:
        _, number, each = heapq.heappop(due)
        if isinstance(each, Work):
            if number not in records.work:
                continue
            work.fire(turn, each)
        else:
            if number not in records.gates:
                continue
            _fire_rung(turn, each, each.rungs.pop(0))
            if number in records.gates and each.due_at is not None and each.due_at <= turn.now:
                heapq.heappush(due, (each.due_at, number, each))
        fired += 1
        drain(turn)
    if gates_are_due:
        run.gates_due_at = min((g.due_at for g in live_steps.open_gates(turn) if g.due_at is not None), default=None)
    return fired


def at_deadline(policy: Policy, gate: Gate, rung: Rung, *, once_rejected: bool) -> OnTimeout:
    """What a deadline does. `auto_approve` escalates instead after a rejection or an edit, or with no subject yet."""
    action = (None if rung.stage is None else policy.stages[rung.stage].on_timeout) or policy.config.on_timeout
    if action == "auto_approve" and (once_rejected or gate.edited or gate.unresolved):
        return "escalate"
    return action


def _fire_rung(turn: Turn, gate: Gate, rung: Rung) -> None:
    if rung.action == "remind":
        turn.announce("gate_reminded", gate, TIMEOUT, stage=gate.stage)
    elif rung.action == "escalate":
        transitions.escalate(turn, gate, TIMEOUT)
    else:
        _time_out(turn, gate, rung)
    if gate.number in turn.records.gates:
        live_steps.keep_gate(turn, gate)


def _time_out(turn: Turn, gate: Gate, rung: Rung) -> None:
    policy = turn.graph.policies[gate.node_id]
    action = at_deadline(policy, gate, rung, once_rejected=gate.node_id in turn.run.rejected_gates)
    approving = gate.votes[0].outcome if gate.votes else policy.approving_outcomes[0]
    if action == "auto_approve" and not _may_release_held_input(turn, gate, approving):
        action = "escalate"
    event = turn.announce("gate_timed_out", gate, TIMEOUT, stage=gate.stage, action=action)
    record = DecisionRecord(event.seq, gate.number, gate.node_id, turn.now, "timeout", "pending", TIMEOUT.name)
    record.stage, record.subject = gate.stage, gate.subject
    turn.records.decisions[event.seq] = record
    if action == "escalate":
        record.status = "escalated"
        if rung.stage is None:
            gate.overdue_stage = gate.stage
        transitions.escalate(turn, gate, TIMEOUT)
    elif action == "auto_reject":
        routed = (each for each in (TIMED_OUT, "rejected") if turn.graph.has_edge(gate.node_id, each))
        record.status, record.closed_gate = "rejected", True
        record.outcome = next(routed, TIMED_OUT)
        transitions.reject(turn, gate, record.outcome, {}, TIMEOUT)
    else:
        record.signed, record.outcome = material_keys.signed_values(turn, gate), approving
        if rung.stage is None or not transitions.next_stage(turn, gate):
            record.status, record.closed_gate = "passed", True
            transitions.approve(turn, gate, record.outcome, TIMEOUT)


def _may_release_held_input(turn: Turn, gate: Gate, outcome: str) -> bool:
    try:
        edits.check_unsigned(turn, gate.held)
        turn.check_room(transitions.updates(turn.graph.policies[gate.node_id], gate, outcome, gate.held, approved=True))
    except (InvalidRequest, EvaluationError):
        return False
    return not any(edits.unnoticed_edits(turn, gate))
