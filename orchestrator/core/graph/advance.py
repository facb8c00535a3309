"""Advancing the graph: whatever a command made ready is started, and then the run's status is settled."""

from orchestrator.core import lifecycle, live_steps
from orchestrator.core.families import calls, settling
from orchestrator.core.gates import transitions
from orchestrator.core.gates.values import edits
from orchestrator.core.graph import delays, edges, work
from orchestrator.core.run import POLICY, Activation, Join, Step
from orchestrator.core.signals import waits
from orchestrator.core.turn import Turn
from orchestrator.definition.model.gates import GateConfig
from orchestrator.definition.model.nodes import CallConfig, ConditionConfig, DelayConfig, SignalConfig, WorkConfig
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import expressions


def advance(turn: Turn) -> None:
    """Called at the end of every command."""
    run = turn.run
    if run.family and run.family.held and not run.ended and settling.may_go_on(turn):
        run.family.held = False
        lifecycle.find_ready_nodes(turn)
    drain(turn)
    run.updated_at = turn.now
    if not run.ended:
        _settle_status(turn)
    if run.family:
        settling.settle(turn)


def _settle_status(turn: Turn) -> None:
    run = turn.run
    paused_calls, withdrawn = (run.family.paused_calls, run.family.withdrawn_work) if run.family else (0, 0)
    if run.replaced_by and (run.open_gates or settling.waits_for_a_person_or_in_line(turn)):
        live_steps.cancel_run(turn, POLICY, replaced_by=run.replaced_by)
    elif run.halted:
        run.status = "pending"
    elif run.live_work > paused_calls + withdrawn:
        run.status = "running" if turn.under_way or run.status == "running" else "pending"
    elif run.open_gates or paused_calls:
        if run.status != "paused" or any(event.kind == "gate_opened" for event in turn.events):
            turn.emit("run_paused")
        run.status = "paused"
    else:
        live_steps.end_run(turn, "success")
        turn.announce("run_succeeded", outcome=run.outcome)


def drain(turn: Turn) -> None:
    """Starts every node that is ready. It stops if the run halts, and a resume finds the ready nodes again."""
    while (turn.ready or turn.changed_keys or turn.moved_calls) and not turn.run.halted:
        if turn.changed_keys:
            edits.follow_state(turn)
        elif turn.ready:
            _visit(turn, *turn.ready.popleft())
        else:
            calls.progress(turn, turn.moved_calls.popitem()[0])


def _visit(turn: Turn, node_id: str, join: Join) -> None:
    activation = turn.activate(node_id, join.trail)
    if not edges.may_run(turn.graph, node_id, join):
        turn.steps.append(Step(activation.number, node_id, "skipped", finished_at=turn.now))
        edges.skip(turn, activation)
        return
    if turn.looped_nodes:
        turn.state.load(keys := turn.graph.reads(node_id))
        read = [turn.state.get(key) for key in keys]
        turn.looped_nodes += values.size(read) // limits.LOOPED_BYTES_PER_NODE
    try:
        match turn.graph.nodes[node_id].config:
            case WorkConfig():
                work.enqueue(turn, activation)
            case GateConfig():
                transitions.reach(turn, activation)
            case CallConfig():
                calls.begin(turn, activation)
            case DelayConfig() as delay:
                delays.begin(turn, activation, delay)
            case SignalConfig():
                waits.begin(turn, activation)
            case ConditionConfig(expression=expression):
                outcome = _branch(turn, node_id, expression)
                _pass_through(turn, activation, edges.choose(turn, node_id, outcome), outcome)
            case _:
                _pass_through(turn, activation, [None], None)
    except EvaluationError as error:
        live_steps.fail_control(turn, activation, "step_failed", str(error))
    except edges.DeadEnd as dead_end:
        live_steps.fail_control(turn, activation, dead_end.code, str(dead_end))
    else:
        _limit_copies(turn, activation)


def _limit_copies(turn: Turn, activation: Activation) -> None:
    """Each step and gate stores the values that it reads, so a wide fork multiplies a large value."""
    records = turn.records
    if step := records.work.peek(activation.number):
        turn.copied_bytes += values.size(step.inserts)
    elif gate := records.gates.peek(activation.number):
        # A prompt is stored in the gate, in its event and in its alerts.
        turn.copied_bytes += values.size(gate.values) + 3 * len(gate.prompt)
    if turn.copied_bytes <= limits.COPIED_BYTES:
        return
    for number in range(turn.first_new_step, activation.number + 1):
        if (step := records.work.peek(number)) and step.phase == "ready":
            step.inserts = {}  # Otherwise each cancelled step would store its copy after all.
    error = (
        f"The steps and gates that start together with '{activation.node_id}' read more than the limit of "
        f"{limits.COPIED_BYTES >> 20} MiB between them; keep large values elsewhere and pass a reference"
    )
    live_steps.fail_run(turn, None, "step_failed", error)


def _pass_through(turn: Turn, activation: Activation, route: edges.Route, outcome: str | None) -> None:
    step = Step(activation.number, activation.node_id, "success", started_at=turn.now, finished_at=turn.now)
    step.outcome = outcome
    turn.steps.append(step)
    turn.emit("step_succeeded", activation, **({} if outcome is None else {"outcome": outcome}))
    edges.follow(turn, activation, route)


def _branch(turn: Turn, node_id: str, expression: str) -> str:
    turn.state.load(turn.graph.reads(node_id))
    return expressions.parse(expression).branch(turn.graph.branches[node_id], turn.state, turn.is_blank)
