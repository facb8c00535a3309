"""`finally`: a child that runs once after each end, when nothing else of the run executes any longer."""

from dataclasses import replace

from orchestrator.core.families import children, signed_values
from orchestrator.core.families.records import CLEAN_UP, Child, Ending, Family
from orchestrator.core.turn import Turn
from orchestrator.definition.model.workflow import FINALLY, Workflow, inline_id
from orchestrator_client.errors import InvalidRequest


def check_exists(turn: Turn) -> None:
    """Refuses to start a run whose clean-up workflow is not saved. Workflows are never removed, so once is enough."""
    named = turn.graph.workflow.finally_
    if isinstance(named, str) and turn.relatives.newest_version(named) is None:
        raise InvalidRequest(f"The workflow's `finally` names '{named}', and there is no such workflow; save it first")


def make_due(turn: Turn) -> None:
    run, family = turn.run, turn.family
    # A resumed run that ends while still held has done nothing since its last clean-up, and needs no other.
    covered = family.held and (family.clean_ups or family.clean_up_due)
    if turn.graph.workflow.finally_ and not (family.refused or covered):
        family.clean_up_due = Ending(run.status, run.outcome, run.error)


def prevents_resuming(turn: Turn) -> bool:
    return is_final(turn.graph.workflow, turn.family)


def is_final(workflow: Workflow, family: Family) -> bool:
    """Whether the run has a clean-up after which it cannot go on."""
    return bool(workflow.finally_) and not (workflow.resume_after_finally or family.refused)


def start(turn: Turn, ending: Ending) -> None:
    run, family, named = turn.run, turn.family, turn.graph.workflow.finally_
    if isinstance(named, str):
        workflow = named, turn.relatives.newest_version(named) or 1
    else:
        workflow = inline_id(run.workflow_id, FINALLY), run.version
    began = turn.relatives.nodes_begun(run.id) + [step.node_id for step in turn.steps if step.attempts]
    late = dict(turn.records.late_outputs)
    for node_id in late:
        turn.records.late_outputs.discard(node_id)
    ended = {
        "run_id": run.id,
        "status": ending.status,
        "outcome": ending.outcome,
        "error": ending.error,
        "began": list(dict.fromkeys(began)),
        "late": late,
    }
    child = Child(CLEAN_UP, family.clean_ups)
    family.clean_up_due, family.clean_ups = None, family.clean_ups + 1
    parent = replace(children.as_parent(turn, None, child), signed=sorted(signed_values.keys(turn)), keep=[])
    children.start(turn, child, workflow, dict(turn.state) | {"ended": ended}, parent)
    turn.emit("clean_up_started", child_run_id=child.run_id)
