"""The audit trail's page, and the download of decisions."""

from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse

from orchestrator.console import routing
from orchestrator.console.forms import local_times
from orchestrator.console.forms.list_filters import workflow_choices
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.engine.queries import suggestions
from orchestrator.engine.queries.audit import decision_records, sealed_trail
from orchestrator.engine.queries.runs import run_queries
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.models import Page

router = routing.router("/admin")


@router.get("/audit")
def audit(
    visit: Visit,
    actor: str = "",
    workflow_id: str = "",
    since: str = "",
    until: str = "",
    zone: str = "",
    steps: bool = False,
    cursor: str | None = None,
) -> Response:
    """With a user or a workflow, it lists the decisions that the download would have."""
    engine, caller, of_decisions = visit.engine, visit.caller, bool(actor.strip() or workflow_id)
    caller.require("audit")
    page, error = Page[Any](items=[], next_cursor=None), None
    try:
        start, end = local_times.days(since, until, zone)
        if of_decisions:
            wanted = decision_records.Filter(workflow_id or None, actor.strip() or None, start, end)
            page = decision_records.decisions(engine, caller, wanted, cursor=cursor)
        else:
            page = run_queries.audit(
                engine, caller, since=start, until=end, cursor=cursor, newest_first=True, steps=steps
            )
    except InvalidRequest as refusal:
        error = refusal
    return visit.render(
        "admin/audit.html",
        error,
        page=page,
        of_decisions=of_decisions,
        sealed=sealed_trail.status(engine, caller),
        workflows=workflow_choices(visit, workflow_id),
        user_names=suggestions.user_names(engine, caller),
        actor=actor,
        workflow_id=workflow_id,
        since=since,
        until=until,
        steps=steps,
    )


@router.get("/decisions.csv")
def download_decisions(
    visit: Visit, actor: str = "", workflow_id: str = "", since: str = "", until: str = "", zone: str = ""
) -> Response:
    wanted = decision_records.Filter(workflow_id or None, actor.strip() or None, *local_times.days(since, until, zone))
    lines = decision_records.decisions_csv(visit.engine, visit.caller, wanted)
    return StreamingResponse(lines, headers=rendering.download("decisions.csv"), media_type="text/csv")
