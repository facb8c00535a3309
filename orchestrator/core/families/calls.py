"""`workflow` and `for_each` nodes: they start and resume child runs, up to `max_parallel`, and wait for them."""

from dataclasses import replace

from orchestrator.core import live_steps
from orchestrator.core.families import children, commands, results, signed_values
from orchestrator.core.families.records import Call, Child, child_key
from orchestrator.core.graph import work
from orchestrator.core.run import Activation, Step, Work
from orchestrator.core.turn import Turn
from orchestrator.definition.model.nodes import CallConfig, ForEachConfig
from orchestrator.definition.model.workflow import inline_id
from orchestrator_client import files, limits, values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import comparisons, templates
from orchestrator_client.values import Json, JsonObject

# One turn starts no more children than this, and stops early once their inputs come to so many bytes.
_STARTS_AT_ONCE = 50
_START_BYTES_AT_ONCE = 4 * limits.MIB


def begin(turn: Turn, activation: Activation) -> None:
    """After a resume the node reuses its existing children, so that finished work is not repeated."""
    node_id = activation.node_id
    try:
        if call := turn.records.calls.get(node_id):
            _resume_children(turn, call)
        else:
            call = _new_call(turn, activation)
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
        _start_or_resume_children(turn, call)
    children.count_as_paused(turn, call, 0 < call.live == call.paused and not call.continuing)
    turn.under_way |= not call.counted_as_paused
    turn.records.calls[node_id] = call
    if call.started == call.total and not (call.live or call.to_resume):
        results.finish(turn, call, turn.records.work[call.step])


def _resume_command(turn: Turn, node_id: str) -> commands.Resume:
    return commands.Resume(0, turn.family.resumes_every_child, list(turn.graph.calls[node_id].tolerated))


def _new_call(turn: Turn, activation: Activation) -> Call:
    node_id, config, parent = activation.node_id, turn.graph.calls[activation.node_id], turn.family.parent
    if parent and parent.depth >= limits.CHILD_DEPTH:
        raise EvaluationError(f"Child runs would be nested deeper than the limit of {limits.CHILD_DEPTH} levels")
    workflow_id, version = _called_version(turn, node_id, config)
    turn.state.load(turn.graph.reads(node_id))
    inserts = turn.inserts(node_id, config.template)
    filled = templates.fill(config.template, inserts)
    # A child holds the files in its input, so a template must not make one out of text that anybody may have given.
    if files.not_among(files.claimed(filled), inserts):
        raise EvaluationError("A file cannot be written out or pieced together in a template; pass it on whole")
    items = _checked_items(filled["items"]) if isinstance(config, ForEachConfig) else [None]
    for index, item in enumerate(items):
        turn.records.children[child_key(activation.number, index)] = Child(activation.number, index, item)
    signed = signed_values.passed_down(turn, config)
    return Call(activation.number, node_id, workflow_id, version, filled["input"], len(items), signed)


def _called_version(turn: Turn, node_id: str, config: CallConfig) -> tuple[str, int]:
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
    """Children that are recorded as live get a `Resume` too, because a `Fail` may still be on its way to them."""
    command = _resume_command(turn, call.node_id)
    for child in children.of(turn, call):
        report = child.report
        if report.takes_room:
            children.resume(turn, call, child, command)
        else:
            wanted = report.phase == "resuming" or command.applies_to(report.outcome, report.error_code)
            children.mark_to_resume(turn, call, child, wanted)


def _start_or_resume_children(turn: Turn, call: Call) -> None:
    """Resumed children go before new ones. Beat starts those that do not fit in this turn."""
    most_live = min(call.total, turn.graph.calls[call.node_id].most_live or call.total)
    room = min(most_live - call.live, _STARTS_AT_ONCE)
    if call.to_resume:
        _resume_some(turn, call, room)
        room = min(most_live - call.live, _STARTS_AT_ONCE)
    if not call.to_resume:
        _start_some(turn, call, min(room, call.total - call.started), in_bulk=most_live > children.MANY)
    if call.live < most_live and (call.to_resume or call.started < call.total):
        call.continuing = True
        turn.send(turn.run.id, commands.StartMore(call.node_id), in_bulk=True)


def _resume_some(turn: Turn, call: Call, room: int) -> None:
    while call.to_resume and room > 0:
        key = child_key(call.number, call.resume_from)
        if turn.records.children.peek(key) is None:
            ahead = range(call.resume_from, min(call.started, call.resume_from + _STARTS_AT_ONCE))
            turn.records.children.load(child_key(call.number, index) for index in ahead)
        if (child := turn.records.children[key]).to_resume:
            children.resume(turn, call, child, _resume_command(turn, call.node_id))
            room -= 1
        call.resume_from += 1


def _start_some(turn: Turn, call: Call, count: int, *, in_bulk: bool) -> None:
    config = turn.graph.calls[call.node_id]
    keys = [child_key(call.number, call.started + offset) for offset in range(count)]
    turn.records.children.load(keys)
    spent = 0
    for key in keys:
        child = turn.records.children[key]
        input = call.input | ({config.as_: child.item} if isinstance(config, ForEachConfig) else {})
        parent = children.as_parent(turn, call.node_id, child)
        parent = replace(parent, signed=call.signed_input, keep=config.keep, reports_in_bulk=in_bulk)
        children.start(turn, child, (call.workflow_id, call.version), input, parent)
        call.started, call.live = call.started + 1, call.live + 1
        if (spent := spent + values.size(input)) > _START_BYTES_AT_ONCE:
            break
