"""What a run does with each command that another has sent it."""

from orchestrator.core import lifecycle, live_steps
from orchestrator.core.families import children, commands, concurrency, resuming, signed_values
from orchestrator.core.families.clean_up import prevents_resuming
from orchestrator.core.families.records import Family, child_key
from orchestrator.core.graph.advance import advance
from orchestrator.core.run import CHILD, PARENT, Run
from orchestrator.core.turn import Turn
from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidRequest


def new_child(run_id: str, start: commands.Start, now: float) -> Run:
    run = Run(run_id, start.workflow_id, start.version, now, family=Family(start.parent))
    run.started_by, run.requested_by = start.started_by, start.requested_by
    return run


def begin_child(turn: Turn, start: commands.Start) -> None:
    """A child whose input is refused exists all the same, as a failed run that can be repaired."""
    graph, family, input = turn.graph, turn.family, start.input
    if start.after_rejection:
        turn.run.rejected_gates = {*graph.policies, *graph.calls}
    if start.parent.node_id is None:
        # A clean-up is given its parent's whole state, where a gate's record may clash with a gate of its own.
        input = {key: value for key, value in input.items() if key not in graph.record_keys}
        family.inherited_bytes = values.size(input)
    try:
        # Clean-up runs at any depth that nodes can reach. This only ends a chain of clean-ups of clean-ups.
        if start.parent.depth > 2 * limits.CHILD_DEPTH:
            raise InvalidRequest(f"Clean-up runs are nested deeper than the limit of {2 * limits.CHILD_DEPTH} levels")
        lifecycle.replacement_key(graph, input)  # Raises if the key cannot be filled from this input.
        lifecycle.start(turn, input, PARENT)
    except InvalidRequest as refusal:
        family.refused = True
        turn.write_state({key: value for key, value in input.items() if key not in graph.record_keys})
        live_steps.fail_run(turn, None, "step_failed", f"The run could not start: {refusal.message}")


def receive(turn: Turn, received: dict[str, commands.RunCommand]) -> None:
    """Applies the commands in order, and marks them for removal in the same commit."""
    turn.received += received
    reports = [each for each in received.values() if isinstance(each, commands.ChildChanged)]
    if reports:
        turn.records.children.load(child_key(each.call, each.index) for each in reports)
    for command in received.values():
        match command:
            case commands.ChildChanged():
                _child_changed(turn, command)
            case commands.StartMore(node_id=node_id):
                _start_more(turn, node_id)
            case _:
                _apply(turn, command)
                advance(turn)  # A `Fail` must reach the children before the `Resume` that follows it.


def _apply(turn: Turn, command: commands.RunCommand) -> None:
    match command:
        case commands.Cancel(reason=reason):
            if not turn.run.ended:
                live_steps.cancel_run(turn, PARENT, reason=reason)
        case commands.Fail(error=error):
            live_steps.fail_run(turn, None, "parent_failed", error)
        case commands.Resume():
            _resume(turn, command)
        case commands.Replace(successor_id=successor_id):
            lifecycle.replace(turn, successor_id)
        case commands.AnswerTicket():
            concurrency.take_answer(turn, command)
        case _:
            raise TypeError(f"A run cannot carry out the command '{command.kind}'")


def _resume(turn: Turn, command: commands.Resume) -> None:
    """Storing the new count makes the run report again, so the parent gets an answer even if nothing is resumed."""
    run, family = turn.run, turn.family
    family.resumes = command.count
    if command.applies_to(run.outcome, run.error_code) and not prevents_resuming(turn):
        try:
            lifecycle.reopen(turn, PARENT, every_child=command.every_child)
        except InvalidRequest:
            return  # Its input is still refused, and its error says why.
    family.awaits_parent = False


def _start_more(turn: Turn, node_id: str) -> None:
    if call := turn.records.calls.get(node_id):
        call.continuing = False
        turn.records.calls[node_id] = call
        turn.moved_calls[node_id] = None


def _child_changed(turn: Turn, changed: commands.ChildChanged) -> None:
    child = turn.records.children[child_key(changed.call, changed.index)]
    report, node_id = changed.report, changed.node_id
    call = turn.records.calls.get(node_id) if node_id else None
    call = call if call and call.number == changed.call else None  # A loop may have cleared the child's call.
    if node_id and report.rejected:
        turn.run.rejected_gates.add(node_id)
    if report.resumes < child.report.resumes:
        return  # It was sent before the latest `Resume` arrived, and is out of date.
    children.note(turn, call, child, report)
    if call:
        signed_values.note_reported(turn, call, report.signed)
        turn.moved_calls[call.node_id] = None
        if changed.output is not None and child.output is None:
            call.output_bytes += values.size(changed.output)
            # Past the limit the node fails, and need not load the outputs to find that out.
            child.output = changed.output if call.output_bytes <= limits.STATE_BYTES else None
    if report.phase != "resuming":
        return
    assert node_id and child.run_id
    if why := resuming.why_parent_refuses(turn, node_id, changed.call):
        turn.send(child.run_id, commands.Fail(f"It could not be resumed: {why}"))
    elif turn.run.ended:
        lifecycle.reopen(turn, CHILD, every_child=False)
    elif call:
        children.mark_to_resume(turn, call, child, True)
