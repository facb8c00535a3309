"""Routes for schedules."""

from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import PAGE, Limit, TheCaller, TheEngine
from orchestrator.engine.commands import schedules
from orchestrator_client.models import Page, Schedule

router = routing.router("Schedules")


@router.get("/schedules")
def list_schedules(
    engine: TheEngine, caller: TheCaller, workflow_id: str | None = None, limit: Limit = PAGE, cursor: str | None = None
) -> Page[Schedule]:
    """The schedules of each workflow's newest version."""
    return schedules.listed(engine, caller, workflow_id, limit, cursor)


@router.post("/workflows/{workflow_id}/schedules/{name}/pause")
def pause_schedule(engine: TheEngine, caller: TheCaller, workflow_id: str, name: str) -> Schedule:
    """It starts no run until it is unpaused, whatever versions are saved meanwhile."""
    return schedules.set_paused(engine, caller, workflow_id, name, paused=True)


@router.post("/workflows/{workflow_id}/schedules/{name}/unpause")
def unpause_schedule(engine: TheEngine, caller: TheCaller, workflow_id: str, name: str) -> Schedule:
    """The times that passed while it was paused start no run."""
    return schedules.set_paused(engine, caller, workflow_id, name, paused=False)
