"""Routes for dead letters."""

from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import PAGE, Limit, Moment, TheCaller, TheEngine
from orchestrator.engine.commands import dead_letters
from orchestrator_client.models import DeadLetter, Page

router = routing.router("Operations")


@router.get("/dead-letters")
def list_dead_letters(
    engine: TheEngine, caller: TheCaller, limit: Limit = PAGE, cursor: str | None = None
) -> Page[DeadLetter]:
    """Broker messages that started no run, newest first."""
    return dead_letters.listed(engine, caller, limit, cursor)


@router.delete("/dead-letters", status_code=204)
def remove_dead_letters(engine: TheEngine, caller: TheCaller, until: Moment) -> None:
    """Removes those that arrived at or before that time."""
    dead_letters.remove(engine, caller, until.timestamp())
