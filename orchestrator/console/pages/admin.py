"""Admin pages for what needs an operator: stalled gates, dead letters, failed alerts and queues."""

from fastapi import Response
from pydantic import HttpUrl

from orchestrator.alerts.delivery import failed_alerts
from orchestrator.console import routing
from orchestrator.console.forms import local_times, send_once
from orchestrator.console.forms.send_once import Done
from orchestrator.console.html import rendering
from orchestrator.console.routing import Visit
from orchestrator.engine.commands import dead_letters
from orchestrator.engine.queries import admin_queries
from orchestrator.engine.queries.gates import stranded
from orchestrator.settings import Environment
from orchestrator_client.errors import Conflict, InvalidRequest, NotFound

router = routing.router("/admin")


class ConsoleSettings(Environment):
    flower_url: HttpUrl | None = None


@router.get("")
def admin(visit: Visit) -> Response:
    return visit.redirect(f"{rendering.ROOT}/admin/{'users' if visit.caller.has('manage') else 'audit'}")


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
