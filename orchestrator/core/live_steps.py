"""Adds, stores and ends a run's unfinished work and open gates, and shows them as steps."""

from collections.abc import Container
from dataclasses import replace
from typing import Literal

from orchestrator.core import outcomes
from orchestrator.core.gates.records import Gate
from orchestrator.core.run import Activation, Actor, ErrorCode, Step, StepStatus, Work
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import DelayConfig
from orchestrator_client.language import templates
from orchestrator_client.values import Json

_STATUS_BY_PHASE: dict[str, StepStatus] = {
    "ready": "queued",
    "backoff": "queued",
    "leased": "running",
    "sent": "running",
    "delay": "waiting",
    "children": "waiting",
    "signal": "waiting",
}


def work_step(graph: Graph, work: Work) -> Step:
    config = graph.nodes[work.node_id].config
    if isinstance(config, DelayConfig):
        shown = work.inserts or config.template  # A delay stored with schema 0002 has no inserts.
    elif work.phase in ("children", "signal"):
        shown = work.inserts
    else:
        shown = templates.fill(graph.work_config(work.node_id).template, work.inserts)
    status = work.withdrawn or _STATUS_BY_PHASE[work.phase]
    step = Step(
        work.number, work.node_id, status, shown, None, work.error, work.attempts, work.started_at, call=work.call
    )
    step.waits_until = work.due_at if status == "waiting" else None
    return step


def gate_step(gate: Gate) -> Step:
    step = Step(gate.number, gate.node_id, "waiting", {"prompt": gate.prompt}, started_at=gate.opened_at)
    step.subject, step.unresolved = gate.subject, gate.unresolved
    return step


def add_work(turn: Turn, work: Work) -> None:
    turn.run.live_work += 1
    turn.records.work[work.number] = work


def end_work(turn: Turn, work: Work, status: StepStatus, output: Json = None, error: str | None = None) -> None:
    turn.run.live_work -= 1
    turn.records.work.discard(work.number)
    step = work_step(turn.graph, work)
    step.status, step.output, step.error, step.finished_at = status, output, error, turn.now
    step.waits_until = None
    turn.steps.append(step)


def stop_work(turn: Turn, work: Work, status: Literal["superseded", "cancelled"]) -> None:
    """Ends work whose outcome is not needed. Executing work keeps its row if something must wait for its end."""
    if not (work.executing and turn.awaits_steps):
        end_work(turn, work, status)
    elif not work.withdrawn:
        work.withdrawn = status
        turn.family.withdrawn_work += 1
        turn.records.work[work.number] = work


def keep_gate(turn: Turn, gate: Gate) -> None:
    """Stores an open gate's changes."""
    turn.records.gates[gate.number] = gate
    if gate.due_at is not None:
        turn.run.gates_due_at = min(gate.due_at, turn.run.gates_due_at or gate.due_at)


def end_gate(turn: Turn, gate: Gate, status: StepStatus) -> Step:
    turn.run.open_gates -= 1
    turn.records.gates.discard(gate.number)
    if not turn.run.open_gates:
        turn.run.gates_due_at = None
    turn.steps.append(replace(gate_step(gate), status=status, finished_at=turn.now))
    return turn.steps[-1]


def open_gates(turn: Turn) -> list[Gate]:
    return turn.records.gates.where() if turn.run.open_gates else []


def all_work(turn: Turn) -> list[Work]:
    return turn.records.work.where() if turn.run.live_work else []


def withdraw(turn: Turn, gate: Gate, status: Literal["superseded", "cancelled"], why: str) -> None:
    """Closes a gate that nobody has decided. Its votes lapse."""
    end_gate(turn, gate, status)
    lapse_votes(turn, gate)
    turn.announce("gate_withdrawn", gate, why=why)


def lapse_votes(turn: Turn, gate: Gate) -> None:
    for vote in gate.votes:
        turn.records.decisions[vote.record_seq] = replace(turn.records.decisions[vote.record_seq], lapsed=True)


def supersede(turn: Turn, node_ids: Container[str]) -> None:
    for work in all_work(turn):
        if work.node_id in node_ids:
            stop_work(turn, work, "superseded")
    for gate in open_gates(turn):
        if gate.node_id in node_ids:
            withdraw(turn, gate, "superseded", "a loop went back past it")


def end_run(turn: Turn, status: Literal["success", "failed", "cancelled"]) -> None:
    run, records = turn.run, turn.records
    run.status, run.finished_at = status, turn.now
    run.outcome = outcomes.of(turn.graph, run, records.exits, lambda number: records.decisions.where(number=number))


def fail_run(turn: Turn, node_id: str | None, code: ErrorCode, error: str) -> None:
    """Executing steps are kept, so that their results are recorded. A second failure keeps the first error."""
    run = turn.run
    if node_id is not None:
        run.failed_nodes.add(node_id)
    if run.ended:
        return
    for work in all_work(turn):
        if not work.executing:
            end_work(turn, work, "cancelled", error=work.error)
    for gate in open_gates(turn):
        run.interrupted_gates.add(gate.node_id)
        withdraw(turn, gate, "cancelled", "the run failed")
    run.error, run.error_code = error, code
    end_run(turn, "failed")
    turn.announce("run_failed", error=error, error_code=code)


def cancel_run(turn: Turn, by: Actor, **data: Json) -> None:
    for work in all_work(turn):
        stop_work(turn, work, "cancelled")
    for gate in open_gates(turn):
        withdraw(turn, gate, "cancelled", "the run was cancelled")
    end_run(turn, "cancelled")
    turn.announce("run_cancelled", None, by, **data)


def fail_control(turn: Turn, activation: Activation, code: ErrorCode, error: str) -> None:
    """Fails a control node that could not be settled, and with it the run."""
    node_id = activation.node_id
    turn.steps.append(Step(activation.number, node_id, "failed", error=error, finished_at=turn.now))
    if node_id not in turn.graph.policies:
        turn.emit("step_failed", activation, error=error)
    fail_run(turn, node_id, code, f"Step '{node_id}' failed: {error}")
