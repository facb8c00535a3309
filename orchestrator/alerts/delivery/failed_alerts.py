"""Alerts that were given up: seeing them, and sending them again."""

from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.notices import NOTICE, REPLY
from orchestrator.engine.queries import paging
from orchestrator.store import outbox
from orchestrator_client import limits
from orchestrator_client.errors import NotFound
from orchestrator_client.models import FailedAlert, Page


def failed_alerts(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> Page[FailedAlert]:
    caller.require("manage")
    before = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = outbox.given_up(connection, before, limit + 1, unread=(NOTICE, REPLY))
    return paging.page(found, limit, lambda entry: entry.id, _show)


def retry_alert(engine: Engine, caller: Caller, alert_id: str) -> None:
    caller.require("manage")
    access.check_storable(alert_id)
    now = engine.now()
    with engine.database.transaction() as connection:
        if not outbox.revive(connection, alert_id, now):
            raise NotFound(f"There is no failed alert '{alert_id[:80]}'; it may be on its way again already")
        engine.audit(connection, now, "alert_retried", caller.actor, alert_id=alert_id)


def count_failed(engine: Engine) -> int:
    with engine.database.connect() as connection:
        return outbox.count_given_up(connection)


def _show(entry: outbox.Entry) -> FailedAlert:
    return FailedAlert(
        id=entry.id,
        run_id=entry.run_id,
        channel=entry.channel,
        kind=entry.payload.get("kind"),
        recipient=entry.payload.get("person"),
        attempts=entry.attempts,
        error=entry.error or "",
        created_at=views.moment(entry.created_at),
    )
