"""Routes for a run's events, and for the audit trail."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse

from orchestrator.api import callers
from orchestrator.api.rest import routing
from orchestrator.api.rest.list_filters import period
from orchestrator.api.rest.routing import PAGE, Limit, Moment, TheCaller, TheEngine
from orchestrator.engine.queries.runs import run_queries
from orchestrator_client import limits
from orchestrator_client.errors import OrchestratorError
from orchestrator_client.models import AuditEntry, Event, Page

router = routing.router("Events")

# Often enough for proxies to keep the connection, and for a revoked key to lose it.
_KEEP_ALIVE_SECONDS = 15


@router.get("/runs/{run_id}/events")
def list_events(
    engine: TheEngine, caller: TheCaller, run_id: str, limit: Limit = PAGE, cursor: str | None = None
) -> Page[Event]:
    """Oldest first. A text of more than 64 KiB is cut, and its `data` then has `truncated: true`."""
    return run_queries.events(engine, caller, run_id, limit=limit, cursor=cursor)


@router.get(
    "/runs/{run_id}/events/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def stream_events(
    request: Request,
    engine: TheEngine,
    run_id: str,
    after: Annotated[int, Query(ge=0, description="The `seq` of the last event already seen.")] = 0,
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> StreamingResponse:
    """The events so far and then each new one, as server-sent events, until the run has ended."""

    def read(seq: int) -> tuple[Page[Event], bool]:
        caller = callers.identify(request)
        last = run_queries.last_event_if_ended(engine, run_id)
        page = run_queries.events(engine, caller, run_id, after=seq, limit=limits.PAGE_SIZE)
        return page, last is not None and (page.items[-1].seq if page.items else seq) >= last

    async def stream(seq: int, page: Page[Event], ended: bool) -> AsyncIterator[str]:
        revision: int | None = 0
        while revision is not None:
            sent = [f"id: {each.seq}\nevent: {each.kind}\ndata: {each.model_dump_json()}\n\n" for each in page.items]
            yield "".join(sent) or ": waiting\n\n"
            if ended:
                return
            seq = page.items[-1].seq if page.items else seq
            try:
                if page.next_cursor is None:
                    revision = await request.app.state.watcher.moved(run_id, revision, _KEEP_ALIVE_SECONDS)
                page, ended = await run_in_threadpool(read, seq)
            except OrchestratorError:
                return  # The client connects again, and is told why.

    seen = max(after, last_event_id)
    first = await run_in_threadpool(read, seen)
    return EventSourceResponse(stream(seen, *first), headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})


@router.get("/runs/{run_id}/events/{seq}")
def get_event(engine: TheEngine, caller: TheCaller, run_id: str, seq: int) -> Event:
    """One event, with the whole of a long reason or comment."""
    return run_queries.event(engine, caller, run_id, seq)


@router.get("/audit")
def audit(
    engine: TheEngine,
    caller: TheCaller,
    since: Moment | None = None,
    until: Moment | None = None,
    limit: Limit = PAGE,
    cursor: str | None = None,
) -> Page[AuditEntry]:
    """Events of all runs, and changes to workflows, users and keys, oldest first. `until` is exclusive.

    An entry that was committed late comes after those already listed, so following the cursor misses none.
    """
    start, end = period(since, until)
    return run_queries.audit(engine, caller, since=start, until=end, limit=limit, cursor=cursor)
