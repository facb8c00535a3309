"""The list of schedules, where an admin pauses and unpauses them."""

from fastapi import Response

from orchestrator.console import routing
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.definition.explain.signals_and_schedules import in_words
from orchestrator.engine.commands import schedules

router = routing.router("/schedules")


@router.get("")
def schedule_list(visit: Visit, workflow_id: str | None = None, cursor: str | None = None) -> Response:
    page = schedules.listed(visit.engine, visit.caller, workflow_id, cursor=cursor)
    return visit.render("workflows/schedules.html", page=page, workflow_id=workflow_id, in_words=in_words)


@router.post("")
def set_paused(visit: Visit) -> Response:
    workflow_id, name, paused = visit.text("workflow_id"), visit.text("name"), visit.text("paused") != "no"
    schedules.set_paused(visit.engine, visit.caller, workflow_id, name, paused=paused)
    query = f"?{visit.request.url.query}" if visit.request.url.query else ""
    notice = f"The schedule ‘{name}’ of {workflow_id} is {'paused' if paused else 'active again'}."
    return visit.redirect(f"{rendering.ROOT}/schedules{query}", notice)
