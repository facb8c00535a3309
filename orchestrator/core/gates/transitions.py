"""Opens a gate, moves it from stage to stage, opens it anew after a change, and closes it."""

from orchestrator.core import live_steps, titles
from orchestrator.core.gates import gate_draft, receipts
from orchestrator.core.gates.records import DecisionRecord, Gate, Rung
from orchestrator.core.gates.signers import eligibility, shortage
from orchestrator.core.gates.values import forms, material_keys
from orchestrator.core.graph import edges
from orchestrator.core.run import POLICY, TIMEOUT, Activation, Actor, Step
from orchestrator.core.signals import early_verdicts
from orchestrator.core.turn import Notice, Turn
from orchestrator.core.users import Directory
from orchestrator.definition.model.gates import Reminder
from orchestrator.definition.model.graph import record_key
from orchestrator.definition.model.policy import Policy
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.values import Json, JsonObject

_MOST_EARLIER_VALUES = 3


def reach(turn: Turn, activation: Activation) -> None:
    """The run has come to a gate. Raises EvaluationError if it cannot open."""
    turn.run.interrupted_gates.discard(activation.node_id)
    gate = gate_draft.draft(turn, activation, {})
    if gate.stages:
        _open(turn, gate)
        return
    if gate.unresolved:
        raise EvaluationError(f"No stage applies, but the subject has no {', '.join(gate.unresolved)} to approve")
    # No stage applies, so the gate passes without opening. Closing it takes this count back.
    turn.run.open_gates += 1
    outcome = turn.graph.policies[gate.node_id].approving_outcomes[0]
    approve(turn, gate, outcome, POLICY)
    resolved = next(event for event in reversed(turn.events) if event.kind == "gate_resolved")
    record = DecisionRecord(resolved.seq, gate.number, gate.node_id, turn.now, "policy", "passed", POLICY.name)
    record.outcome, record.closed_gate, record.subject = outcome, True, gate.subject
    record.signed = gate.values
    turn.records.decisions[resolved.seq] = record


def open_anew(turn: Turn, earlier: Gate, drafted: Gate, why: str) -> None:
    live_steps.withdraw(turn, earlier, "superseded", why)
    drafted.number = turn.activate(drafted.node_id, drafted.trail).number
    drafted.earlier_values = _earlier_values(turn, earlier, drafted)
    titles.follow_edit(turn, drafted.held, drafted.held)
    _open(turn, drafted, earlier)


def _earlier_values(turn: Turn, earlier: Gate, drafted: Gate) -> dict[str, list[Json]]:
    found, now = dict(earlier.earlier_values), material_keys.signed_values(turn, drafted)
    for key, was in material_keys.signed_values(turn, earlier).items():
        if not values.same(was, now.get(key)):
            found[key] = [*found.get(key, ()), was][-_MOST_EARLIER_VALUES:]
    return found


def _open(turn: Turn, gate: Gate, earlier: Gate | None = None) -> None:
    config = turn.graph.policies[gate.node_id].config
    if earlier:
        gate.deadline_at = earlier.deadline_at
        gate.rungs = [rung for rung in earlier.rungs if rung.action == "deadline" and rung.stage is None]
        _add_rungs(turn, gate, config.reminders, None, None)
    else:
        _add_rungs(turn, gate, config.reminders, config.deadline_seconds, None)
        gate.deadline_at = gate.next_deadline.at if gate.next_deadline else None
    turn.run.open_gates += 1
    turn.announce("gate_opened", gate, prompt=gate.prompt, **({"subject": gate.subject} if gate.subject else {}))
    _begin_stage(turn, gate, gate.stages[0])
    early_verdicts.look_for(turn, gate)


def count_stage(gate: Gate, policy: Policy, directory: Directory, index: int) -> None:
    """Moves to a stage and fixes how many approvals it needs."""
    gate.stage, gate.escalated = index, False
    stage, panel = policy.stages[index], gate.panel
    seats = 0
    # A role may be large, so its members are counted only where their number matters.
    if stage.mode != "any" and not stage.min_approvals:
        # A name that matches no user counts too, or a typo would drop a signature.
        seats = len(eligibility.free_seats(gate, policy, directory)) + len(eligibility.unknown_names(gate, directory))
    by_mode = {"any": 1, "majority": seats // 2 + 1, "all": seats}[stage.mode]
    panel.needed = max(panel.needed, int(gate.setting(stage.min_approvals or by_mode)))
    gate.escalated = gate.overdue_stage == index


def _begin_stage(turn: Turn, gate: Gate, index: int) -> None:
    policy = turn.graph.policies[gate.node_id]
    count_stage(gate, policy, turn.directory, index)
    gate.rungs = [rung for rung in gate.rungs if rung.stage is None]
    _add_rungs(turn, gate, policy.stages[index].reminders, policy.stages[index].deadline_seconds, index)
    gate.stalled, gate.stage_began_at, gate.escalated_at = False, turn.now, None
    handle_shortage(turn, gate)
    live_steps.keep_gate(turn, gate)


def handle_shortage(turn: Turn, gate: Gate) -> None:
    """A stage with too few signers escalates. If that does not help, the gate is stalled and admins are told."""
    short = shortage.is_short(turn.graph, gate, turn.directory)
    if short and shortage.can_escalate(gate):
        escalate(turn, gate, POLICY)
        short = shortage.is_short(turn.graph, gate, turn.directory)
    if short and not gate.stalled:
        turn.notices.append(Notice("gate_stalled", None, gate))
    gate.stalled = short


def recount_signers(turn: Turn) -> None:
    """Escalates, stalls or un-stalls the run's open gates after a user was added or changed."""
    for gate in live_steps.open_gates(turn):
        if shortage.has_changed(turn.graph, gate, turn.directory):
            handle_shortage(turn, gate)
            live_steps.keep_gate(turn, gate)


def _add_rungs(
    turn: Turn, gate: Gate, reminders: list[Reminder], deadline: float | str | None, stage: int | None
) -> None:
    calendar = turn.graph.workflow.calendar

    def after(setting: float | str) -> float:
        seconds = gate.setting(setting)
        return calendar.add(turn.now, seconds) if calendar else turn.now + seconds

    gate.rungs += [Rung(after(reminder.after_seconds), reminder.action, stage) for reminder in reminders]
    if deadline is not None:
        gate.rungs.append(Rung(after(deadline), "deadline", stage))
    gate.rungs.sort(key=lambda rung: (rung.at, rung.action == "deadline"))


def next_stage(turn: Turn, gate: Gate) -> bool:
    """Begins the stage after the current one, if there is one."""
    later = [index for index in gate.stages if index > gate.stage]
    if later:
        if gate.number < turn.first_new_step:  # A gate that opened in this turn already has an alert.
            turn.notices.append(Notice("stage_opened", None, gate))
        _begin_stage(turn, gate, later[0])
    return bool(later)


def escalate(turn: Turn, gate: Gate, by: Actor) -> None:
    if not gate.escalated:
        gate.escalated, gate.escalated_at = True, turn.now
    turn.announce("gate_escalated", gate, by, stage=gate.stage)


def approve(turn: Turn, gate: Gate, outcome: str, by: Actor) -> None:
    if defaults := forms.defaults(turn, gate.node_id):
        gate.held = defaults | gate.held
        # The defaults are released with the approval, so the closing decision's record must show them as signed.
        for record in filter(None, (turn.records.decisions.peek(event.seq) for event in turn.events)):
            if record.closed_gate and record.node_id == gate.node_id:
                record.signed = material_keys.signed_values(turn, gate) | record.signed
    _close(turn, gate, outcome, gate.held, by, approved=True)


def reject(turn: Turn, gate: Gate, outcome: str, input: JsonObject, by: Actor) -> None:
    _close(turn, gate, outcome, forms.defaults(turn, gate.node_id, approving=False) | input, by, approved=False)


def updates(policy: Policy, gate: Gate, outcome: str, input: JsonObject, *, approved: bool) -> JsonObject:
    """What closing the gate writes to the state."""
    record = {"approved": approved, "input": input}
    if policy.declares_outcomes:
        record["outcome"] = outcome
    if gate.subject:
        record["subject"] = gate.subject
    return input | {record_key(gate.node_id): record}


def _close(turn: Turn, gate: Gate, outcome: str, input: JsonObject, by: Actor, *, approved: bool) -> None:
    node_id = gate.node_id
    gate.values = material_keys.signed_values(turn, gate)
    policy = turn.graph.policies[node_id]
    written = updates(policy, gate, outcome, input, approved=approved)
    titles.follow_edit(turn, gate.held | input, input)
    step = live_steps.end_gate(turn, gate, "success" if approved else "failed")
    step.outcome, step.output = outcome, written[record_key(node_id)]
    resolved = turn.announce("gate_resolved", gate, by, approved=approved, outcome=outcome)
    receipts.issue(turn, gate, resolved.seq, outcome, by, approved=approved)
    if not approved:
        step.error = f"{'Timed out' if by is TIMEOUT else 'Rejected'} at {policy.kind} gate '{node_id}'"
        if not turn.graph.has_edge(node_id, outcome):
            _fail_at(turn, step, edges.DeadEnd("timed_out" if by is TIMEOUT else "rejected", step.error))
            return
    try:
        route = edges.choose(turn, node_id, outcome, unmarked_too=approved)
    except edges.DeadEnd as dead_end:
        _fail_at(turn, step, dead_end)
        return
    turn.write_state(written)
    exit = edges.follow(turn, gate, route, deciding=True, output=step.output)
    if exit and approved:
        exit.signed = sorted(gate.values.keys() & material_keys.keys(turn.graph, node_id))


def _fail_at(turn: Turn, step: Step, dead_end: edges.DeadEnd) -> None:
    step.status, step.error = "failed", str(dead_end)
    turn.run.interrupted_gates.add(step.node_id)
    live_steps.fail_run(turn, step.node_id, dead_end.code, str(dead_end))
