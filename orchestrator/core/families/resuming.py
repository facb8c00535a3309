"""Who may be resumed in a family. A child goes on only once its parent waits for it again."""

from orchestrator.core.families import clean_up
from orchestrator.core.turn import Turn
from orchestrator_client.errors import Conflict


def check(turn: Turn) -> None:
    """For a failed run. It looks ahead at what each ancestor will answer, so that the refusal reaches the caller."""
    if clean_up.bars_resuming(turn):
        raise Conflict(
            "This run's clean-up is due or has begun, so it cannot be resumed; start a new run. "
            "A workflow allows it with `resume_after_finally: true`"
        )
    while turn.run.status == "failed" and (link := turn.family.parent) and link.node_id is not None:
        turn = turn.relatives.look_at(link.run_id)
        if why := objection(turn, link.node_id, link.call):
            raise Conflict(f"This run cannot be resumed: {why}")


def objection(parent: Turn, node_id: str, call_number: int) -> str | None:
    """Why this parent cannot wait again for a child of that node."""
    run, call = parent.run, parent.records.calls.get(node_id)
    if run.status == "cancelled":
        return f"its ancestor {run.id} was cancelled"
    if call is None or call.number != call_number or call.finished:
        return f"its ancestor {run.id} has moved on from '{node_id}'"
    if run.status != "failed":
        return None
    if clean_up.bars_resuming(parent):
        return f"the clean-up of its ancestor {run.id} is due or has begun"
    if node_id not in run.failed_nodes:
        return f"its ancestor {run.id} failed for another reason; resume that run, which resumes this one"
    return None
