"""An administrative change that needs a second person: what has become of it, and collecting its key."""

from fastapi import Response

from orchestrator.console import routing
from orchestrator.console.routing import Visit
from orchestrator.engine.commands import approved_changes
from orchestrator_client import models
from orchestrator_client.errors import OrchestratorError

router = routing.router("/changes")


@router.get("/{run_id}")
def change_page(visit: Visit, run_id: str) -> Response:
    return _page(visit, run_id)


@router.post("/{run_id}")
def collect_key(visit: Visit, run_id: str) -> Response:
    try:
        # A page and not a redirect, so that the token is never in an address or a cookie.
        return _page(visit, run_id, new_key=approved_changes.collect_key(visit.engine, visit.caller, run_id))
    except OrchestratorError as error:
        return _page(visit, run_id, error)


def _page(
    visit: Visit, run_id: str, error: OrchestratorError | None = None, new_key: models.NewKey | None = None
) -> Response:
    change = approved_changes.get(visit.engine, visit.caller, run_id)
    return visit.render("admin/change.html", error, change=change, new_key=new_key)
