"""A parent's records of its children: starting one, keeping count of their reports, and stopping them."""

from collections.abc import Iterable
from dataclasses import replace

from orchestrator.core.families import commands
from orchestrator.core.families.records import CLEAN_UP, Call, Child, Parent, Report, child_key
from orchestrator.core.turn import Turn
from orchestrator.definition.model.workflow import saved_id
from orchestrator_client.values import JsonObject

# With more children than this live at once, beat delivers their reports and stops them, many at a time.
MANY = 100


def as_parent(turn: Turn, node_id: str | None, child: Child) -> Parent:
    """What this run's child is told about its ancestors."""
    run, family = turn.run, turn.family
    above = family.parent or Parent(run.id, None, CLEAN_UP, 0, root_id=run.id, depth=0)
    return Parent(
        run.id,
        node_id,
        child.call,
        child.index,
        above.root_id,
        above.depth + 1,
        stopped_with=[] if child.call == CLEAN_UP else [*above.stopped_with, run.id],
        workflow_ids=sorted({*above.workflow_ids, saved_id(run.workflow_id)}),
        lines=above.lines + ([family.line] if family.line else []),
        awaits_steps=turn.awaits_steps,
    )


def start(turn: Turn, child: Child, workflow: tuple[str, int], input: JsonObject, parent: Parent) -> None:
    run = turn.run
    child.run_id = turn.relatives.new_id()
    turn.records.children[child.key] = child
    turn.family.busy_children += 1
    after_rejection = parent.node_id in run.rejected_gates
    turn.send(child.run_id, commands.Start(*workflow, input, parent, run.started_by, run.requested_by, after_rejection))


def of(turn: Turn, call: Call) -> list[Child]:
    """The children that have been started, in the items' order."""
    keys = [child_key(call.number, index) for index in range(call.started)]
    turn.records.children.load(keys)
    return [turn.records.children[key] for key in keys]


def note(turn: Turn, call: Call | None, child: Child, report: Report) -> None:
    """Replaces a child's last report, and corrects the counts. `call` is None if no node waits for the child."""
    before, child.report = child.report, report
    turn.records.children[child.key] = child
    turn.family.busy_children += before.idle - report.idle
    turn.family.children_with_open_gates += report.has_open_gate - before.has_open_gate
    if call:
        call.live += report.takes_room - before.takes_room
        call.paused += (report.phase == "paused") - (before.phase == "paused")
        turn.records.calls[call.node_id] = call


def mark_to_resume(turn: Turn, call: Call, child: Child, wanted: bool) -> None:
    if wanted != child.to_resume:
        call.to_resume += wanted - child.to_resume
        child.to_resume = wanted
        turn.records.children[child.key] = child
    if wanted:
        call.resume_from = min(call.resume_from, child.index)


def resume(turn: Turn, call: Call, child: Child, command: commands.Resume) -> None:
    """Counts the child as active until its next report arrives."""
    assert child.run_id
    mark_to_resume(turn, call, child, False)
    count = child.report.resumes + 1
    note(turn, call, child, Report(resumes=count))
    turn.send(child.run_id, replace(command, count=count))


def count_as_paused(turn: Turn, call: Call, paused: bool) -> None:
    turn.family.paused_calls += paused - call.counted_as_paused
    call.counted_as_paused = paused


def stop_all(turn: Turn) -> None:
    """The run has ended, and its live children end with it. Its clean-up goes on."""
    run = turn.run
    if not turn.graph.calls or run.status == "success":
        return
    for call in turn.records.calls.where():
        if call.step is not None:
            count_as_paused(turn, call, False)
            call.step = None
            turn.records.calls[call.node_id] = call
    cancel, fail = commands.Cancel("Its parent was cancelled"), commands.Fail(f"Its parent, run {run.id}, failed")
    live = [child for child in turn.records.children.where(live=True) if child.call != CLEAN_UP]
    _stop(turn, live, cancel if run.status == "cancelled" else fail)


def clear(turn: Turn, node_ids: Iterable[str]) -> None:
    """A loop has gone back past these nodes. Their next visit starts new children."""
    cleared = sorted(turn.graph.calls.keys() & node_ids)
    turn.records.calls.load(cleared)
    for node_id in cleared:
        if call := turn.records.calls.pop(node_id, None):
            count_as_paused(turn, call, False)
            live = [child for child in of(turn, call) if child.live] if not call.finished else []
            _stop(turn, live, commands.Cancel("A loop in its parent went back past it"))


def _stop(turn: Turn, live: list[Child], command: commands.Cancel | commands.Fail) -> None:
    """Claims and decisions check for a waiting stop command, so a large batch can safely be left to beat."""
    for child in live:
        assert child.run_id
        turn.send(child.run_id, command, in_bulk=len(live) > MANY)
