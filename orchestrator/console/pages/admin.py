"""Admin pages for the audit trail, and for what needs an operator: dead letters, failed alerts and queues."""

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import HttpUrl

from orchestrator.alerts.delivery import failed_alerts
from orchestrator.console import rendering, routing
from orchestrator.console.forms import local_times
from orchestrator.console.routing import Visit
from orchestrator.engine.commands import dead_letters
from orchestrator.engine.queries import admin_queries, decision_records, run_queries, sealed_trail
from orchestrator.settings import Environment
from orchestrator_client.errors import Conflict, InvalidRequest

router = routing.router("/admin")


class ConsoleSettings(Environment):
    flower_url: HttpUrl | None = None


@router.get("")
def admin(visit: Visit) -> Response:
    return visit.redirect(f"{rendering.ROOT}/admin/{'users' if visit.caller.has('manage') else 'audit'}")


@router.get("/audit")
def audit(
    visit: Visit, since: str = "", until: str = "", zone: str = "", steps: bool = False, cursor: str | None = None
) -> Response:
    start, end = _days(since, until, zone)
    page = run_queries.audit(
        visit.engine, visit.caller, since=start, until=end, cursor=cursor, newest_first=True, steps=steps
    )
    sealed = sealed_trail.status(visit.engine, visit.caller)
    return visit.render("audit.html", page=page, sealed=sealed, since=since, until=until, steps=steps)


@router.get("/decisions.csv")
def download_decisions(
    visit: Visit, since: str = "", until: str = "", zone: str = "", workflow_id: str = ""
) -> Response:
    wanted = decision_records.Filter(workflow_id or None, None, *_days(since, until, zone))
    lines = decision_records.decisions_csv(visit.engine, visit.caller, wanted)
    return StreamingResponse(lines, headers=rendering.download("decisions.csv"), media_type="text/csv")


@router.get("/dead-letters")
def dead_letter_list(visit: Visit, cursor: str | None = None) -> Response:
    return visit.render("dead_letters.html", page=dead_letters.listed(visit.engine, visit.caller, cursor=cursor))


@router.post("/dead-letters")
def remove_dead_letters(visit: Visit) -> Response:
    if (until := local_times.read(visit.text("until"), "UTC")) is None:
        raise InvalidRequest("The form did not say up to when")
    dead_letters.remove(visit.engine, visit.caller, until)
    return visit.redirect(f"{rendering.ROOT}/admin/dead-letters", "The dead letters are removed.")


@router.get("/alerts")
def failed_alert_list(visit: Visit, cursor: str | None = None) -> Response:
    return visit.render("alerts.html", page=failed_alerts.failed_alerts(visit.engine, visit.caller, cursor=cursor))


@router.post("/alerts")
def retry_alert(visit: Visit) -> Response:
    try:
        failed_alerts.retry_alert(visit.engine, visit.caller, visit.text("alert_id"))
    except Conflict as error:
        return visit.render("alerts.html", error, page=failed_alerts.failed_alerts(visit.engine, visit.caller))
    return visit.redirect(f"{rendering.ROOT}/admin/alerts", "The alert is on its way again.")


@router.get("/queues")
def queues(visit: Visit) -> Response:
    return visit.render("queues.html", backlogs=admin_queries.backlogs(visit.engine, visit.caller))


def _days(first: str, last: str, zone: str) -> tuple[float | None, float | None]:
    """From the start of one day to the end of another."""
    return local_times.read(first, zone), local_times.read(last, zone, days_later=1)
