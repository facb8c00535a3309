"""Broker messages that started no run: keeping them, answering them, listing them and removing them."""

from orchestrator.engine import notices, views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store import tables
from orchestrator.store.messages import dead_letters
from orchestrator_client import limits, values
from orchestrator_client.errors import OrchestratorError
from orchestrator_client.models import DeadLetter, Page

_ERROR_CHARACTERS = 2_000


def add(engine: Engine, body: str, refusal: OrchestratorError, reply_to: str | None, key: str | None) -> None:
    now = engine.now()
    letter_id, error = engine.new_id(now), values.storable(refusal.message[:_ERROR_CHARACTERS])
    with engine.database.transaction() as connection:
        dead_letters.add(connection, letter_id, now, values.storable(body), error)
        if reply_to:
            result = {
                "run_id": None,
                "idempotency_key": key and values.storable(key),
                "status": "refused",
                "outcome": None,
                "output": None,
                "error": error,
                "error_code": refusal.code,
            }
            reply = notices.row(letter_id, None, notices.REPLY, {"queue": reply_to, "body": result}, now)
            connection.execute(tables.outbox.insert(), reply)


def listed(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> Page[DeadLetter]:
    """Newest first. Bodies are kept whole, so a page of large ones ends early."""
    caller.require("manage")
    before = paging.start(limit, cursor, str)
    with engine.database.snapshot() as connection:
        found, more = dead_letters.newest(connection, before, limit, limits.BODY_BYTES)
    return Page(
        items=[DeadLetter(body=each.body, error=each.error, at=views.moment(each.at)) for each in found],
        next_cursor=paging.cursor_at(found[-1].id) if more else None,
    )


def remove(engine: Engine, caller: Caller, until: float) -> None:
    """Removes only those up to a given time, so that any that arrived after the caller looked are kept."""
    caller.require("manage")
    now = engine.now()
    with engine.database.transaction() as connection:
        if count := dead_letters.remove(connection, until):
            engine.audit(connection, now, "dead_letters_removed", caller.actor, count=count)
