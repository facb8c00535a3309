"""`workflow` and `for_each` nodes: they start child runs, wait for them, and go on by their outcomes."""

from dataclasses import replace

from orchestrator.core import live_steps
from orchestrator.core.families import children, commands, signed_values
from orchestrator.core.families.records import Call, Child, child_key
from orchestrator.core.graph import edges, work
from orchestrator.core.run import Activation, ErrorCode, Step, Work
from orchestrator.core.turn import Turn
from orchestrator.definition.model.nodes import CallConfig, ForEachConfig
from orchestrator.definition.model.workflow import inline_id
from orchestrator_client import limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import comparisons
from orchestrator_client.values import Json, JsonObject

# One turn starts no more children than this, and stops early once their inputs come to so many bytes.
_STARTS_AT_ONCE = 50
_START_BYTES_AT_ONCE = 4 * limits.MIB
_ERROR_CODES: dict[str | None, ErrorCode] = {"rejected": "rejected", "timed_out": "timed_out"}
_ENDINGS = {"rejected": "was rejected", "timed_out": "timed out", "failed": "failed", "cancelled": "was cancelled"}


def begin(turn: Turn, activation: Activation) -> None:
    """After a resume the node takes up the children that it has, so that finished work stands."""
    node_id = activation.node_id
    try:
        if call := turn.records.calls.get(node_id):
            _resume_children(turn, call)
        else:
            call = _plan(turn, activation)
    except EvaluationError as error:
        turn.steps.append(Step(activation.number, node_id, "failed", error=str(error), finished_at=turn.now))
        work.go_on_after_failure(turn, activation, str(error))
        return
    call.step = activation.number
    turn.records.calls[node_id] = call
    shown: JsonObject = {"workflow": call.workflow_id, "version": call.version, "input": call.input}
    if isinstance(turn.graph.calls[node_id], ForEachConfig):
        shown["items"] = call.total
    waiting = Work(activation.number, node_id, activation.trail, "children", shown, attempts=1, call=call.number)
    waiting.started_at = turn.now
    live_steps.add_work(turn, waiting)
    progress(turn, node_id)


def progress(turn: Turn, node_id: str) -> None:
    """Starts the children that there is room for, or finishes the node once all have ended."""
    call = turn.records.calls.get(node_id)
    if call is None or call.step is None:
        return
    if not call.continuing:
        _start_some(turn, call)
    children.count_as_paused(turn, call, 0 < call.live == call.paused and not call.continuing)
    turn.under_way |= not call.counted_as_paused
    turn.records.calls[node_id] = call
    if call.started == call.total and not call.live:
        _finish(turn, call, turn.records.work[call.step])


def resume_command(turn: Turn, node_id: str) -> commands.Resume:
    return commands.Resume(0, turn.family.resumes_every_child, list(turn.graph.calls[node_id].tolerated))


def _plan(turn: Turn, activation: Activation) -> Call:
    node_id, config, parent = activation.node_id, turn.graph.calls[activation.node_id], turn.family.parent
    if parent and parent.depth >= limits.CHILD_DEPTH:
        raise EvaluationError(f"Child runs would be nested deeper than the limit of {limits.CHILD_DEPTH} levels")
    workflow_id, version = called_version(turn, node_id, config)
    turn.state.load(turn.graph.reads(node_id))
    filled = turn.filled(node_id, config.template)
    items = _checked_items(filled["items"]) if isinstance(config, ForEachConfig) else [None]
    for index, item in enumerate(items):
        turn.records.children[child_key(activation.number, index)] = Child(activation.number, index, item)
    signed = signed_values.passed_down(turn, config)
    return Call(activation.number, node_id, workflow_id, version, filled["input"], len(items), signed)


def called_version(turn: Turn, node_id: str, config: CallConfig) -> tuple[str, int]:
    if not isinstance(config.workflow, str):
        return inline_id(turn.run.workflow_id, node_id), turn.run.version
    newest = turn.relatives.newest_version(config.workflow)
    if newest is None:
        raise EvaluationError(f"There is no workflow '{config.workflow}'; save it, and resume this run")
    if config.version and config.version > newest:
        raise EvaluationError(f"Workflow '{config.workflow}' has no version {config.version}; its newest is {newest}")
    return config.workflow, config.version or newest


def _checked_items(items: Json) -> list[Json]:
    if not isinstance(items, list):
        raise EvaluationError(
            f"`items` must give a list, but gave {comparisons.kind(items)}: {values.dumps(items)[:80]}"
        )
    if len(items) > limits.ITEMS:
        raise EvaluationError(f"`items` gave {len(items):,} items, and the limit is {limits.ITEMS:,}; split the list")
    return items


def _resume_children(turn: Turn, call: Call) -> None:
    """A child that still counts as live is told too, since the `Fail` that it was sent may be on its way."""
    command = resume_command(turn, call.node_id)
    for child in children.of(turn, call):
        if child.live or command.applies_to(child.report.outcome, child.report.error_code):
            children.resume(turn, call, child, command)


def _start_some(turn: Turn, call: Call) -> None:
    config = turn.graph.calls[call.node_id]
    most_live = min(call.total, config.most_live or call.total)
    room = min(most_live - call.live, call.total - call.started)
    keys = [child_key(call.number, call.started + offset) for offset in range(min(room, _STARTS_AT_ONCE))]
    turn.records.children.load(keys)
    spent = 0
    for key in keys:
        child = turn.records.children[key]
        input = call.input | ({config.as_: child.item} if isinstance(config, ForEachConfig) else {})
        parent = children.as_parent(turn, call.node_id, child)
        in_bulk = most_live > children.MANY
        parent = replace(parent, signed=call.signed_input, keep=config.keep, reports_in_bulk=in_bulk)
        children.start(turn, child, (call.workflow_id, call.version), input, parent)
        call.started, call.live, room = call.started + 1, call.live + 1, room - 1
        if (spent := spent + values.size(input)) > _START_BYTES_AT_ONCE:
            break
    if room > 0:
        call.continuing = True
        turn.send(turn.run.id, commands.StartMore(call.node_id), in_bulk=True)


def _finish(turn: Turn, call: Call, step: Work) -> None:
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
        # No edge handles this: the children's work was done, and a refusal among them must not read as a failure.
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
    choices = [outcome, *(["rejected"] if outcome == "timed_out" else []), work.FAILED]
    edge = next((each for each in choices if turn.graph.has_edge(node_id, each)), None)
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
    _go_on(turn, call, step, route, updates | cause, setback=outcome)


def _go_on(
    turn: Turn, call: Call, step: Work, route: edges.Route, updates: JsonObject, setback: str | None = None
) -> None:
    call.finished = True
    signed_values.note_output(turn, call)
    turn.write_state(updates)
    if exit := edges.follow(turn, step, route, deciding=setback is not None):
        exit.child_outcome = setback
        output = updates.get(turn.graph.calls[call.node_id].output_key or call.node_id)
        if isinstance(output, dict):
            exit.bound = {key: output.get(key) for key in turn.graph.bound_outputs.get(call.node_id, ())}


def _end_as_failed(turn: Turn, step: Work, error: str, outcome: str | None, output: Json = None) -> None:
    live_steps.end_work(turn, step, "failed", output, error)
    turn.steps[-1].outcome = outcome
    turn.emit("step_failed", step, error=error)


def _fail(turn: Turn, step: Work, code: ErrorCode, error: str, outcome: str | None, output: Json = None) -> None:
    _end_as_failed(turn, step, error, outcome, output)
    live_steps.fail_run(turn, step.node_id, code, f"Step '{step.node_id}' failed: {error}")
