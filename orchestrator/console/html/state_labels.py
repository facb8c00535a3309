"""What to call a run's state, a step's state and a decision. A rejection must not read like a fault or a success."""

from orchestrator.core.run import Run
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import WorkConfig
from orchestrator_client import models
from orchestrator_client.request_ids import is_request

# By a decision's operation.
PAST_TENSE = {"approve": "approved", "reject": "rejected", "waive": "waived", "report": "reported on"}
_NAMES = {
    "by_hand": "Marked done by hand",
    "interrupted": "Stopped, may have acted",
    "active": "Running",
    "resuming": "Pending",
}
_NAMES_FOR_A_REQUEST = {"paused": "Waiting", "success": "Approved", "cancelled": "Withdrawn"}


def of_run(run: Run | models.RunSummary) -> str:
    return run.outcome or run.status


def of_step(graph: Graph, step: models.Step, timed_out: set[str]) -> str:
    """`timed_out` has the activations of the gates that a deadline closed."""
    if step.node_id in graph.policies:
        refused = step.outcome and step.outcome not in graph.policies[step.node_id].approving_outcomes
        if step.status == "failed" and refused:
            return "timed_out" if step.id in timed_out else "rejected"
    elif isinstance(graph.nodes[step.node_id].config, WorkConfig):
        if step.status == "success" and not step.attempts:
            return "by_hand"
        if step.status in ("cancelled", "superseded") and step.attempts:
            return "interrupted"
    return step.status


def name(state: str, workflow_id: str = "") -> str:
    names = _NAMES_FOR_A_REQUEST if is_request(workflow_id) else _NAMES
    return names.get(state) or state.replace("_", " ").capitalize()
