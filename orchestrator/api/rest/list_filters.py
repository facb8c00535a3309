"""The query parameters that several lists share."""

from datetime import datetime
from typing import Annotated

from fastapi import Depends, Query

from orchestrator.api.rest.routing import Moment
from orchestrator.engine.queries.filters import Filter


def period(since: datetime | None, until: datetime | None) -> tuple[float | None, float | None]:
    """In the engine's seconds."""
    return since.timestamp() if since else None, until.timestamp() if until else None


async def _filter(
    q: Annotated[str | None, Query(description="Words that are all in the id, title, a prompt or the input.")] = None,
    workflow_id: str | None = None,
    requested_by: Annotated[str | None, Query(description="The requester or the starter.")] = None,
    since: Annotated[Moment | None, Query(description="When the run started, or the gate opened.")] = None,
    until: Annotated[Moment | None, Query(description="Exclusive.")] = None,
) -> Filter:
    return Filter(q, workflow_id, requested_by, *period(since, until))


TheFilter = Annotated[Filter, Depends(_filter)]
