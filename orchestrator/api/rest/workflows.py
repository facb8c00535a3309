"""Routes for workflows."""

from typing import Annotated, Any

from fastapi import Body, Query, Response

from orchestrator.api.rest import routing
from orchestrator.api.rest.changes import HELD
from orchestrator.api.rest.routing import PAGE, Limit, TheCaller, TheEngine
from orchestrator.engine.commands import workflows
from orchestrator.engine.queries import plans
from orchestrator_client.changes import Plan
from orchestrator_client.models import Page, SavedWorkflow, Workflow, WorkflowSummary

router = routing.router("Workflows")


@router.post(
    "/workflows", status_code=201, responses={200: {"model": SavedWorkflow, "description": "Unchanged"}, **HELD}
)
def save_workflow(
    engine: TheEngine, caller: TheCaller, response: Response, document: Annotated[dict[str, Any], Body()]
) -> SavedWorkflow:
    """Saves a workflow. Changed content makes the next version."""
    saved = workflows.save(engine, caller, document)
    response.status_code = 201 if saved.created else 200
    return saved


@router.post("/workflows/plan")
def plan_workflow(
    engine: TheEngine,
    caller: TheCaller,
    document: Annotated[dict[str, Any], Body()],
    runs: Annotated[
        int, Query(ge=0, le=plans.MOST_RUNS, description="How many recent runs to replay.")
    ] = plans.DEFAULT_RUNS,
) -> Plan:
    """Says what saving this document would change in who must sign. Nothing is saved or executed."""
    return plans.of_document(engine, caller, document, runs)


@router.get("/workflows")
def list_workflows(
    engine: TheEngine, caller: TheCaller, limit: Limit = PAGE, cursor: str | None = None
) -> Page[WorkflowSummary]:
    return workflows.listed(engine, caller, limit, cursor)


@router.get("/workflows/{workflow_id}")
def get_workflow(engine: TheEngine, caller: TheCaller, workflow_id: str, version: int | None = None) -> Workflow:
    """The newest version, unless another is asked for."""
    return workflows.get(engine, caller, workflow_id, version)
