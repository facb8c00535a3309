"""What admins and auditors look at in the console."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store import audit_trail, latest_audit, queue
from orchestrator_client import limits, models


@dataclass(frozen=True)
class Backlog:
    queue: str
    steps: int
    since: datetime


def backlogs(engine: Engine, caller: Caller) -> list[Backlog]:
    """The queues on which steps wait for a worker."""
    caller.require("manage")
    with engine.database.connect() as connection:
        depths = queue.depths(connection)
    return [Backlog(name, steps, views.moment(since)) for name, (steps, since) in sorted(depths.items())]


def user(engine: Engine, caller: Caller, identity: str) -> models.User:
    caller.require("manage")
    with engine.database.connect() as connection:
        return views.user(users.require_user(connection, identity))


def audit_page(
    engine: Engine, caller: Caller, since: float | None, until: float | None, cursor: str | None, *, steps: bool
) -> models.Page[models.AuditEntry]:
    """Newest first. The events of `steps` can outnumber all the rest."""
    caller.require("audit")
    limit = limits.DEFAULT_PAGE_SIZE
    before = paging.start(limit, cursor, paging.Place)
    with engine.database.connect() as connection:
        found = latest_audit.audit(connection, since, until, before, limit + 1, steps=steps)

    def show(entry: audit_trail.Entry) -> models.AuditEntry:
        event = views.event(entry.run_id or "", entry.event)
        return models.AuditEntry(**dict(event), run_id=entry.run_id, workflow_id=entry.workflow_id)

    return paging.page(found, limit, lambda entry: entry.place, show)
