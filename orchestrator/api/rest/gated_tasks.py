"""Routes that a team's Celery workers call for tasks under `requires_approval`."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, field_validator

from orchestrator.api import long_polls
from orchestrator.api.rest import routing
from orchestrator.api.rest.requests import Wait
from orchestrator.api.rest.routing import Body, TheCaller, TheEngine
from orchestrator.engine.commands import gated_tasks
from orchestrator.patches.uvicorn_shutdown import server_is_stopping
from orchestrator_client import limits
from orchestrator_client.celery_tasks.protocol import DueTasks, TaskClaim

router = routing.router("Gated tasks")

_POLL_SECONDS = 0.25

Name = Annotated[str, Field(min_length=1, max_length=1_000)]
Names = Annotated[list[Name], Field(max_length=limits.PAGE_SIZE, fail_fast=True)]
Count = Annotated[int, Field(ge=0, le=2**31)]


class TaskReceived(Body):
    name: Name
    task_id: Name
    message: str
    """Text from which a worker can send the task again. The server does not read it."""
    request: dict[str, Any]
    """The body of `POST /api/requests`, or a `workflow` and its `values`."""
    holder: Name
    """Names this try. Repeating the call with it is safe."""
    retries: Count = 0
    expires_at: float | None = None
    resent_run: Name | None = None
    """The run for which this message was sent again."""
    needs_approval: bool = True
    max_recoveries: Count = 3

    @field_validator("request")
    @classmethod
    def _has_values(cls, request: dict[str, Any]) -> dict[str, Any]:
        texts = (request.get("workflow"), request.get("requested_by"))
        if not isinstance(request.get("values"), dict) or not all(isinstance(each, str | None) for each in texts):
            raise ValueError("`values` must be an object, and `workflow` and `requested_by` text")
        return request


class TaskLease(Body):
    names: Names
    """The gated tasks that this worker has."""
    wait: Wait = 0


class TaskReport(Body):
    run_id: Name
    holder: Name
    state: Literal["running", "done", "again"]
    retries: Count = 0
    """With `again`: the count that the task's own retry has."""
    due_in: Annotated[float, Field(ge=0, le=limits.DURATION_SECONDS)] | None = None
    """With `again`: the seconds until that retry. Without it, the server sends none if that one is lost."""


class TaskRevocation(Body):
    task_ids: Annotated[list[str], Field(max_length=limits.PAGE_SIZE, fail_fast=True)]
    recorded: bool = False
    """Whether Celery has stored the end of these tasks already."""


@router.post("/tasks/claim")
def claim_task(engine: TheEngine, caller: TheCaller, body: TaskReceived) -> TaskClaim:
    """Parks the task and makes its request, or hands the task over if its request has ended."""
    return gated_tasks.claim(engine, caller, gated_tasks.Received(**dict(body)))


@router.post("/tasks/lease")
async def lease_tasks(request: Request, engine: TheEngine, caller: TheCaller, body: TaskLease) -> DueTasks:
    """Gives the messages that the caller should send to its broker now, waiting for some."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + body.wait
    while not await run_in_threadpool(gated_tasks.any_due, engine, caller, body.names):
        # A worker that has disconnected must not be given a lease, which would delay its tasks.
        resting = asyncio.sleep(_POLL_SECONDS, True)
        if not await long_polls.unless_abandoned(request, resting) or clock() >= deadline or server_is_stopping():
            return DueTasks(tasks=[])
    due = await run_in_threadpool(lambda: gated_tasks.lease(engine, long_polls.caller_now(request), body.names))
    return DueTasks(tasks=due)


@router.post("/tasks/report", status_code=204)
def report_on_task(engine: TheEngine, caller: TheCaller, body: TaskReport) -> None:
    """Renews the hold on a claimed task, or ends it."""
    gated_tasks.report(engine, caller, body.run_id, body.holder, body.state, body.retries, body.due_in)


@router.post("/tasks/revoke", status_code=204)
def revoke_tasks(engine: TheEngine, caller: TheCaller, body: TaskRevocation) -> None:
    """Withdraws the requests of these tasks. None of them will be started."""
    gated_tasks.revoke(engine, caller, body.task_ids, recorded=body.recorded)
