"""Admin pages for the audit trail, and for what needs an operator: stalled gates, dead letters, alerts and queues."""

from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import HttpUrl

from orchestrator.alerts.delivery import failed_alerts
from orchestrator.console import rendering, routing
from orchestrator.console.forms import local_times, send_once
from orchestrator.console.forms.send_once import Done
from orchestrator.console.routing import Visit
from orchestrator.engine.commands import dead_letters, workflows
from orchestrator.engine.queries import admin_queries, suggestions
from orchestrator.engine.queries.audit import decision_records, sealed_trail
from orchestrator.engine.queries.gates import stranded
from orchestrator.engine.queries.runs import run_queries
from orchestrator.settings import Environment
from orchestrator_client import limits
from orchestrator_client.errors import Conflict, InvalidRequest, NotFound
from orchestrator_client.models import Page

router = routing.router("/admin")


class ConsoleSettings(Environment):
    flower_url: HttpUrl | None = None


@router.get("")
def admin(visit: Visit) -> Response:
    return visit.redirect(f"{rendering.ROOT}/admin/{'users' if visit.caller.has('manage') else 'audit'}")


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
    saved = workflows.listed(engine, caller, limits.PAGE_SIZE).items if caller.has("view") else []
    return visit.render(
        "admin/audit.html",
        error,
        page=page,
        of_decisions=of_decisions,
        sealed=sealed_trail.status(engine, caller),
        workflows=({workflow_id: workflow_id} if workflow_id else {}) | {each.id: each.name for each in saved},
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


@router.get("/stalled")
def stalled_requests(visit: Visit, cursor: str | None = None) -> Response:
    return visit.render("admin/stalled.html", page=stranded.stalled(visit.engine, visit.caller, cursor))


@router.get("/dead-letters")
def dead_letter_list(visit: Visit, cursor: str | None = None) -> Response:
    return visit.render("admin/dead_letters.html", page=dead_letters.listed(visit.engine, visit.caller, cursor=cursor))


@router.post("/dead-letters")
def remove_dead_letters(visit: Visit) -> Response:
    if (until := local_times.read(visit.text("until"), "UTC")) is None:
        raise InvalidRequest("The form did not say up to when")

    def remove() -> Done:
        dead_letters.remove(visit.engine, visit.caller, until)
        return Done(f"{rendering.ROOT}/admin/dead-letters", "The dead letters are removed.")

    return send_once.redirect(visit, remove)


@router.get("/alerts")
def failed_alert_list(visit: Visit, cursor: str | None = None) -> Response:
    return visit.render(
        "admin/alerts.html", page=failed_alerts.failed_alerts(visit.engine, visit.caller, cursor=cursor)
    )


@router.post("/alerts")
def retry_alert(visit: Visit) -> Response:
    def retry() -> Done:
        failed_alerts.retry_alert(visit.engine, visit.caller, visit.text("alert_id"))
        return Done(f"{rendering.ROOT}/admin/alerts", "The alert is on its way again.")

    try:
        return send_once.redirect(visit, retry)
    except (Conflict, NotFound) as error:
        return visit.render("admin/alerts.html", error, page=failed_alerts.failed_alerts(visit.engine, visit.caller))


@router.get("/queues")
def queues(visit: Visit) -> Response:
    return visit.render("admin/queues.html", backlogs=admin_queries.backlogs(visit.engine, visit.caller))
