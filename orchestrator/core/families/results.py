"""How a `workflow` or `for_each` node goes on once all of its children have ended."""

from orchestrator.core import live_steps
from orchestrator.core.families import children, signed_values
from orchestrator.core.families.records import Call, Child
from orchestrator.core.graph import edges, work
from orchestrator.core.run import ErrorCode, Work
from orchestrator.core.turn import Turn
from orchestrator.definition.model.nodes import ForEachConfig
from orchestrator_client import limits
from orchestrator_client.errors import EvaluationError
from orchestrator_client.values import Json, JsonObject

_ERROR_CODES: dict[str | None, ErrorCode] = {"rejected": "rejected", "timed_out": "timed_out"}
_ENDINGS = {"rejected": "was rejected", "timed_out": "timed out", "failed": "failed", "cancelled": "was cancelled"}


def finish(turn: Turn, call: Call, step: Work) -> None:
    config = turn.graph.calls[call.node_id]
    call.step = None
    ended = children.of(turn, call)
    refused = next((each for each in ended if each.report.outcome not in ("success", *config.tolerated)), None)
    output = [_result(each) for each in ended] if isinstance(config, ForEachConfig) else ended[0].output
    updates = {} if output is None else {config.output_key or call.node_id: output}
    try:
        if call.output_bytes > limits.STATE_BYTES:
            raise EvaluationError(f"The children's outputs are larger than the limit of {limits.STATE_BYTES >> 20} MiB")
        turn.check_room(updates)
    except EvaluationError as error:
        # No edge is taken. A `failed` edge would treat finished work, or a child's rejection, as a mere failure.
        message = f"{error}. The children's work was done; name fewer keys in `keep`"
        _fail(turn, step, "step_failed", message, None)
        return
    if refused is None:
        live_steps.end_work(turn, step, "success", output)
        turn.steps[-1].outcome = "success"
        turn.emit("step_succeeded", step)
        _go_on(turn, call, step, [None], updates)
    else:
        _go_on_after_refusal(turn, call, step, refused, updates)


def _result(child: Child) -> JsonObject:
    return {"item": child.item, "run_id": child.run_id, "outcome": child.report.outcome, "output": child.output}


def _go_on_after_refusal(turn: Turn, call: Call, step: Work, child: Child, updates: JsonObject) -> None:
    node_id, outcome = call.node_id, child.report.outcome or "failed"
    which = f" (item {child.index + 1} of {call.total})" if isinstance(turn.graph.calls[node_id], ForEachConfig) else ""
    error = f"The child run {child.run_id}{which} {_ENDINGS[outcome]}"
    error += f": {child.report.error}" if child.report.error else ""
    edge = turn.graph.outcome_taken(node_id, outcome)
    if edge is None:
        _fail(turn, step, _ERROR_CODES.get(outcome, "step_failed"), error, outcome, *updates.values())
        return
    try:
        route = edges.choose(turn, node_id, edge)
    except edges.DeadEnd as dead_end:
        _fail(turn, step, dead_end.code, f"{dead_end}. {error}", outcome, *updates.values())
        return
    _end_as_failed(turn, step, error, outcome, *updates.values())
    cause = {"error": {"node_id": node_id, "message": error}} if edge == work.FAILED else {}
    _go_on(turn, call, step, route, updates | cause, child_outcome=outcome)


def _go_on(
    turn: Turn, call: Call, step: Work, route: edges.Route, updates: JsonObject, child_outcome: str | None = None
) -> None:
    """`child_outcome` is given if a child did not succeed."""
    call.finished = True
    signed_values.note_output(turn, call)
    turn.write_state(updates)
    output = updates.get(turn.graph.calls[call.node_id].output_key or call.node_id)
    if exit := edges.follow(turn, step, route, deciding=child_outcome is not None, output=output):
        exit.child_outcome = child_outcome


def _end_as_failed(turn: Turn, step: Work, error: str, outcome: str | None, output: Json = None) -> None:
    live_steps.end_work(turn, step, "failed", output, error)
    turn.steps[-1].outcome = outcome
    turn.emit("step_failed", step, error=error)


def _fail(turn: Turn, step: Work, code: ErrorCode, error: str, outcome: str | None, output: Json = None) -> None:
    _end_as_failed(turn, step, error, outcome, output)
    live_steps.fail_run(turn, step.node_id, code, f"Step '{step.node_id}' failed: {error}")
