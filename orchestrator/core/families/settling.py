"""The end of each turn of a run with a family: stop the children, clean up, leave the line, report to the parent."""

from orchestrator.core.families import children, clean_up, commands, concurrency, signed_values
from orchestrator.core.families.records import Phase, Report
from orchestrator.core.turn import Turn

_ERROR_CHARACTERS = 1_000


def may_go_on(turn: Turn) -> bool:
    """Whether a held run may start steps. It joins its concurrency line once that is all that it waits for."""
    family = turn.family
    _clean_up_then_leave_line(turn)
    if family.awaits_parent or (turn.graph.workflow.finally_ and not _is_idle(turn)):
        return False
    if family.line and family.place is None:
        concurrency.join(turn)
    return family.place is None or (family.place.has_turn and not family.place.used)


def waits_for_a_person_or_in_line(turn: Turn) -> bool:
    """Whether it waits for a child's gate or in its line, where `replace_waiting` applies as at a gate of its own."""
    family = turn.run.family
    return family is not None and bool(family.children_with_open_gates or (family.held and family.line))


def settle(turn: Turn) -> None:
    run, family = turn.run, turn.family
    if run.ended and not family.end_handled:
        children.stop_all(turn)
        clean_up.make_due(turn)
        family.end_handled, family.held, family.awaits_parent = True, False, False
        if family.place:
            family.place.used = True
    if run.ended:
        _clean_up_then_leave_line(turn)
    if family.parent:
        _report(turn)


def _is_idle(turn: Turn) -> bool:
    return not (turn.run.live_work or turn.family.busy_children or turn.family.clean_up_due)


def _clean_up_then_leave_line(turn: Turn) -> None:
    """After an end, in this order: steps stop executing and children clean up, the run cleans up, and it leaves."""
    family = turn.family
    if turn.run.live_work or family.busy_children:
        return
    if family.clean_up_due:
        clean_up.start(turn, family.clean_up_due)
    elif family.place and family.place.used:
        concurrency.leave(turn)


def _report(turn: Turn) -> None:
    run, family = turn.run, turn.family
    parent = family.parent
    assert parent
    signed_values.note_own(turn)
    report = Report(
        _phase(turn),
        idle=(run.ended or family.awaits_parent) and _is_idle(turn),
        outcome=run.outcome,
        error=run.error and run.error[:_ERROR_CHARACTERS],
        error_code=run.error_code,
        rejected=bool(run.rejected_gates),
        signed=frozenset(family.signed),
        resumes=family.resumes,
        has_open_gate=bool(parent.node_id and not run.ended and (run.open_gates or family.children_with_open_gates)),
    )
    if report == family.reported:
        return
    output = None
    # A new count of resumes means that the parent may have ignored the last report.
    if run.outcome == "success" and (family.reported.phase != "ended" or family.reported.resumes != family.resumes):
        turn.state.load(parent.keep or ())
        output = dict(turn.state) if parent.keep is None else {k: turn.state[k] for k in parent.keep if k in turn.state}
    family.reported = report
    changed = commands.ChildChanged(parent.node_id, parent.call, parent.index, report, output)
    turn.send(parent.run_id, changed, in_bulk=parent.reports_in_bulk and report.phase != "resuming")


def _phase(turn: Turn) -> Phase:
    if turn.run.ended:
        return "ended"
    if turn.family.awaits_parent:
        return "resuming"
    return "paused" if turn.run.status == "paused" else "active"
