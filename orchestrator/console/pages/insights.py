"""The page that shows where requests wait."""

from fastapi import Response

from orchestrator.console import routing
from orchestrator.console.forms import local_times
from orchestrator.console.forms.list_filters import workflow_choices
from orchestrator.console.routing import Visit
from orchestrator.engine.queries.gates import insights
from orchestrator_client import models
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
    return visit.render(
        "admin/insights.html",
        error,
        found=found,
        names=insights.gate_names(engine, found.gates),
        workflows=workflow_choices(visit, workflow_id),
        workflow_id=workflow_id,
        since=since,
        until=until,
    )
