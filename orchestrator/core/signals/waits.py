"""`signal` nodes: a step waits, and then takes one signal or times out."""

from orchestrator.core import input_checks, live_steps
from orchestrator.core.families import commands
from orchestrator.core.graph import edges
from orchestrator.core.graph.edges import TIMED_OUT
from orchestrator.core.run import TIMEOUT, Activation, ErrorCode, Work
from orchestrator.core.signals import records
from orchestrator.core.signals.records import Signal
from orchestrator.core.turn import Turn
from orchestrator.definition.model import placeholders
from orchestrator.definition.schemas import user_schemas
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError, InvalidRequest
from orchestrator_client.language import comparisons
from orchestrator_client.values import Json

_LOOK_AGAIN_SECONDS = 1


def key_text(key: Json) -> str:
    """The text by which keys are compared. Raises ValueError for a value that cannot tell one run from another."""
    if key is None or isinstance(key, dict | list):
        raise ValueError(f"must be text or a number, not {comparisons.kind(key)}")
    text = values.as_text(key)
    if not text.strip():
        raise ValueError("cannot be empty")
    if len(text) > limits.SIGNAL_KEY_CHARACTERS:
        raise ValueError(f"is longer than the limit of {limits.SIGNAL_KEY_CHARACTERS:,} characters")
    return text


def address_of(wait: Work) -> str:
    return records.address(wait.inserts["name"], wait.inserts["key"])


def begin(turn: Turn, activation: Activation) -> None:
    """Raises EvaluationError if the key or the deadline cannot be filled."""
    node_id, config = activation.node_id, turn.graph.signals[activation.node_id]
    filled, seconds = turn.filled(node_id, config.key), config.deadline_seconds
    try:
        key = key_text(filled)
    except ValueError as fault:
        raise EvaluationError(f"The signal's key {fault}") from None
    if isinstance(seconds, str):
        seconds = placeholders.seconds(seconds, turn.filled(node_id, seconds))
    wait = Work(activation.number, node_id, activation.trail, "signal", {"name": config.name, "key": key})
    wait.started_at, wait.due_at = turn.now, None if seconds is None else turn.now + seconds
    live_steps.add_work(turn, wait)
    turn.under_way = True
    turn.send(address_of(wait), commands.LookForKept(turn.run.id, wait.number, turn.now))


def open_wait(turn: Turn, number: int) -> Work | None:
    """None if the step has ended or is about to, so that it does not use up a signal that another run needs."""
    wait = turn.records.work.get(number)
    return None if wait is None or wait.phase != "signal" or turn.is_stopped_from_above() else wait


def take_new(turn: Turn, number: int, signal: Signal) -> bool:
    """Returns False if the step waits no longer. Raises InvalidRequest if the data does not fit."""
    wait = open_wait(turn, number)
    if wait is None:
        return False
    if wait.due_at is not None and wait.due_at <= turn.now:  # The outcome must not depend on how late beat is.
        _time_out(turn, wait)
        return False
    take(turn, wait, signal)
    return True


def take(turn: Turn, wait: Work, signal: Signal) -> None:
    """Raises InvalidRequest, and changes nothing, if the data does not fit."""
    graph, node_id, data = turn.graph, wait.node_id, signal.data
    config = graph.signals[node_id]
    if config.schema_ is not None and (
        faults := user_schemas.violations(config.schema_, data, formats=graph.workflow.check_formats)
    ):
        raise InvalidRequest(f"The data does not fit the schema of the waiting step '{node_id}': {'; '.join(faults)}")
    updates = {config.output_key or node_id: data}
    input_checks.check_room(turn, updates)
    live_steps.end_work(turn, wait, "success", data)
    turn.emit("signal_received", wait, signal.by, signal_id=signal.id, name=signal.name, key=signal.key)
    turn.emit("step_succeeded", wait)
    turn.write_state(updates)
    edges.follow(turn, wait, [None], output=data)


def reach_deadline(turn: Turn, wait: Work) -> None:
    """A step does not time out before it has looked among the kept signals, since one may have come in time."""
    look = commands.LookForKept(turn.run.id, wait.number, wait.started_at or 0)
    if turn.relatives.is_waiting(address_of(wait), look):
        wait.due_at = turn.now + _LOOK_AGAIN_SECONDS
        turn.records.work[wait.number] = wait
    else:
        _time_out(turn, wait)


def _time_out(turn: Turn, wait: Work) -> None:
    node_id, error = wait.node_id, f"Timed out waiting for the signal '{wait.inserts['name']}'"
    live_steps.end_work(turn, wait, "failed", error=error)
    turn.steps[-1].outcome = TIMED_OUT
    turn.emit("step_failed", wait, TIMEOUT, error=error)
    code: ErrorCode = "timed_out"
    if turn.graph.has_edge(node_id, TIMED_OUT):
        try:
            edges.follow(turn, wait, edges.choose(turn, node_id, TIMED_OUT), deciding=True)
        except edges.DeadEnd as dead_end:
            code, error = dead_end.code, f"{dead_end}. {error}"
        else:
            return
    live_steps.fail_run(turn, node_id, code, f"Step '{node_id}' failed: {error}")
