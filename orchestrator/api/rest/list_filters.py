"""The query parameters that the lists of runs and of approvals share."""

from typing import Annotated

from fastapi import Depends, Query

from orchestrator.api.rest.routing import Moment
from orchestrator.engine.queries.filters import Filter


async def _filter(
    q: Annotated[str | None, Query(description="Words that are all in the id, title, a prompt or the input.")] = None,
    workflow_id: str | None = None,
    requested_by: Annotated[str | None, Query(description="The requester or the starter.")] = None,
    since: Annotated[Moment | None, Query(description="When the run started, or the gate opened.")] = None,
    until: Annotated[Moment | None, Query(description="Exclusive.")] = None,
) -> Filter:
    start, end = (moment.timestamp() if moment else None for moment in (since, until))
    return Filter(q, workflow_id, requested_by, start, end)


TheFilter = Annotated[Filter, Depends(_filter)]
