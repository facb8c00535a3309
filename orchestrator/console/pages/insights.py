"""The page that shows where requests wait."""

from fastapi import Response

from orchestrator.console import routing
from orchestrator.console.forms import local_times
from orchestrator.console.routing import Visit
from orchestrator.engine.commands import workflows
from orchestrator.engine.queries.gates import insights
from orchestrator_client import limits, models
from orchestrator_client.errors import InvalidRequest

router = routing.router("/insights")


@router.get("")
def insights_page(visit: Visit, workflow_id: str = "", since: str = "", until: str = "", zone: str = "") -> Response:
    engine, caller = visit.engine, visit.caller
    caller.require("audit")
    found, error = models.Insights(gates=[], people=[]), None
    try:
        found = insights.report(
            engine, caller, insights.Filter(workflow_id or None, *local_times.days(since, until, zone))
        )
    except InvalidRequest as refusal:
        error = refusal
    saved = workflows.listed(engine, caller, limits.PAGE_SIZE).items if caller.has("view") else []
    return visit.render(
        "admin/insights.html",
        error,
        found=found,
        names=insights.gate_names(engine, found.gates),
        workflows=({workflow_id: workflow_id} if workflow_id else {}) | {each.id: each.name for each in saved},
        workflow_id=workflow_id,
        since=since,
        until=until,
    )
