"""Alerts that are failing or were given up: seeing them, and sending them again."""

from sqlalchemy import Connection

from orchestrator.alerts.channels.channel_table import CHANNELS
from orchestrator.alerts.delivery import relevance
from orchestrator.alerts.failures import MessageRefused
from orchestrator.alerts.settings import AlertSettings
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.notices import NOTICE, REPLY
from orchestrator.engine.queries import paging
from orchestrator.store.messages import outbox
from orchestrator_client import limits
from orchestrator_client.errors import Conflict, NotFound
from orchestrator_client.models import FailedAlert, Page


def failed_alerts(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> Page[FailedAlert]:
    caller.require("manage")
    before = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = outbox.failed(connection, before, limit + 1, unread=(NOTICE, REPLY))
    return paging.page(found, limit, lambda entry: entry.id, _show)


def retry_alert(engine: Engine, caller: Caller, alert_id: str) -> None:
    """Queues an alert again. Raises Conflict if nothing would be sent, and removes it if it never could be."""
    caller.require("manage")
    access.check_storable(alert_id)
    now = engine.now()
    with engine.database.transaction() as connection:
        entry = outbox.lock_failed(connection, alert_id)
        if entry is None:
            raise NotFound(f"There is no failed alert '{alert_id[:80]}'; it may be on its way again already")
        reason = _why_not_needed(engine, connection, entry)
        if reason is None:
            outbox.change(connection, entry, created_at=now, due_at=now, attempts=0, error=None)
            engine.audit(connection, now, "alert_retried", caller.actor, alert_id=alert_id)
            return
        outbox.remove(connection, alert_id)
        engine.audit(connection, now, "alert_removed", caller.actor, alert_id=alert_id, reason=reason)
    raise Conflict(f"Nothing was sent, because {reason}. The alert has been removed from the list.")


def _why_not_needed(engine: Engine, connection: Connection, entry: outbox.Entry) -> str | None:
    """Raises Conflict if the alert is needed, but has nowhere to go."""
    if entry.channel not in CHANNELS or "update" in entry.payload:
        return None
    settings = AlertSettings.load()
    try:
        if not CHANNELS[entry.channel].is_set(settings):
            raise MessageRefused(f"The {entry.channel} channel is not set")
        relevance.target(engine, connection, settings, entry, first_try=False)
    except relevance.NotNeeded as reason:
        return str(reason)
    except MessageRefused as error:
        raise Conflict(f"{error}, so nothing was sent. Correct that, and send the alert again.") from None
    return None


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
        next_attempt_at=views.moment_or_none(entry.due_at),
    )
