"""Routes for alerts that were given up."""

from orchestrator.alerts.delivery import failed_alerts
from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import PAGE, Limit, TheCaller, TheEngine
from orchestrator_client.models import FailedAlert, Page

router = routing.router("Alerts")


@router.get("/failed-alerts")
def list_failed_alerts(
    engine: TheEngine, caller: TheCaller, limit: Limit = PAGE, cursor: str | None = None
) -> Page[FailedAlert]:
    return failed_alerts.failed_alerts(engine, caller, limit, cursor)


@router.post("/failed-alerts/{alert_id}/retry", status_code=204)
def retry_alert(engine: TheEngine, caller: TheCaller, alert_id: str) -> None:
    failed_alerts.retry_alert(engine, caller, alert_id)
