"""Which runs of a family may be resumed. A child goes on only once its parent waits for it again."""

from orchestrator.core.families import clean_up
from orchestrator.core.turn import Turn
from orchestrator_client.errors import Conflict


def check(turn: Turn) -> None:
    """Refuses to resume a failed run if it or an ancestor cannot go on. Checking now lets the caller get the error."""
    if clean_up.prevents_resuming(turn):
        raise Conflict(
            "This run's clean-up is due or has begun, so it cannot be resumed; start a new run. "
            "A workflow allows it with `resume_after_finally: true`"
        )
    while turn.run.status == "failed" and (link := turn.family.parent) and link.node_id is not None:
        turn = turn.relatives.look_at(link.run_id)
        if why := why_parent_refuses(turn, link.node_id, link.call):
            raise Conflict(f"This run cannot be resumed: {why}")


def why_parent_refuses(parent: Turn, node_id: str, call_number: int) -> str | None:
    """Why this parent cannot wait again for a child of that node."""
    run, call = parent.run, parent.records.calls.get(node_id)
    if run.status == "cancelled":
        return f"its ancestor {run.id} was cancelled"
    if call is None or call.number != call_number or call.finished:
        return f"its ancestor {run.id} has moved on from '{node_id}'"
    if run.status != "failed":
        return None
    if run.parks_task:
        return f"the end of its ancestor {run.id} has failed the Celery task that waited for it"
    if clean_up.prevents_resuming(parent):
        return f"the clean-up of its ancestor {run.id} is due or has begun"
    if node_id not in run.failed_nodes:
        return f"its ancestor {run.id} failed for another reason; resume that run, which resumes this one"
    return None
