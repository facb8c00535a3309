"""What admins and auditors look at in the console."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, users
from orchestrator.engine.identity.access import Caller
from orchestrator.store.identity import keys
from orchestrator.store.runs import queue
from orchestrator_client import models

_NEW_KEY_SECONDS = 120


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


def is_new_key(engine: Engine, caller: Caller, token: str) -> bool:
    """Whether it was created a moment ago, and has been neither used nor revoked."""
    caller.require("manage")
    with engine.database.connect() as connection:
        found = keys.with_holder(connection, access.token_hash(token))
    return found is not None and not found[0].last_used_at and engine.now() < found[0].created_at + _NEW_KEY_SECONDS
