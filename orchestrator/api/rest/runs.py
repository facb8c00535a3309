"""Routes for runs."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Query, Response

from orchestrator.api.rest import command_answers, routing
from orchestrator.api.rest.changes import HELD
from orchestrator.api.rest.command_answers import Prefer
from orchestrator.api.rest.list_filters import TheFilter
from orchestrator.api.rest.routing import PAGE, AsCaller, Body, IdempotencyKey, Limit, TheCaller, TheEngine
from orchestrator.core.lifecycle import Repair
from orchestrator.core.run import RunStatus
from orchestrator.engine.commands import runs
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import run_queries
from orchestrator_client.models import Page, Run, RunSummary, Step

router = routing.router("Runs")


class StartRequest(Body):
    input: dict[str, Any] | None = None
    requested_by: str | None = None
    """A name, email or alias, recorded as the caller's word."""


class CancelRequest(Body):
    reason: str | None = None


class RepairRequest(Body):
    reason: str
    state: dict[str, Any] = {}
    """Keys to lay over the run's state."""
    node_id: str | None = None
    """A failed work step that is to count as done."""
    output: Any = None
    """That step's output."""


@router.post(
    "/workflows/{workflow_id}/runs",
    status_code=201,
    response_model=Run,
    responses={200: {"model": Run, "description": "Started before"}},
)
async def start_run(
    engine: TheEngine,
    as_caller: AsCaller,
    workflow_id: str,
    body: StartRequest | None = None,
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    input, requested_by = (body.input or {}, body.requested_by) if body else ({}, None)

    def start(caller: Caller) -> Response:
        started = runs.start(
            engine, caller, workflow_id, input, requested_by=requested_by, idempotency_key=idempotency_key
        )
        status = 201 if started.created else 200
        if command_answers.wants_minimal(prefer):
            return command_answers.minimal({"id": started.run_id}, status)
        return command_answers.whole(run_queries.run_after_start(engine, started.run_id, started.turn), status)

    return await as_caller(start)


@router.get("/runs")
def list_runs(
    engine: TheEngine,
    caller: TheCaller,
    wanted: TheFilter,
    status: RunStatus | None = None,
    parent_id: str | None = None,
    roots_only: Annotated[bool, Query(description="Leaves out child runs.")] = False,
    decided_by: Annotated[str | None, Query(description="A name, email or alias.")] = None,
    limit: Limit = PAGE,
    cursor: str | None = None,
) -> Page[RunSummary]:
    """Newest first, without their steps. `parent_id` gives that run's children."""
    wanted = replace(wanted, decided_by=decided_by, roots_only=roots_only)
    return run_queries.runs(
        engine, caller, status=status, wanted=wanted, parent_id=parent_id, limit=limit, cursor=cursor
    )


@router.get("/runs/{run_id}")
def get_run(engine: TheEngine, caller: TheCaller, run_id: str) -> Run:
    return run_queries.run(engine, caller, run_id)


@router.get("/runs/{run_id}/steps")
def list_steps(
    engine: TheEngine, caller: TheCaller, run_id: str, limit: Limit = PAGE, cursor: str | None = None
) -> Page[Step]:
    """In the order created, each with its whole input and output."""
    return run_queries.steps(engine, caller, run_id, limit=limit, cursor=cursor)


@router.post("/runs/{run_id}/cancel")
def cancel_run(engine: TheEngine, caller: TheCaller, run_id: str, body: CancelRequest | None = None) -> Run:
    runs.cancel(engine, caller, run_id, body.reason if body else None)
    return run_queries.run_after_command(engine, run_id)


@router.post("/runs/{run_id}/resume")
def resume_run(engine: TheEngine, caller: TheCaller, run_id: str) -> Run:
    """Starts again whatever a failed run left unfinished."""
    runs.resume(engine, caller, run_id)
    return run_queries.run_after_command(engine, run_id)


@router.post("/runs/{run_id}/repair", responses=HELD)
def repair_run(engine: TheEngine, caller: TheCaller, run_id: str, body: RepairRequest) -> Run:
    """Resumes a failed run with corrected state, or with its failed work step marked as done."""
    runs.repair(engine, caller, run_id, Repair(body.reason, body.state, body.node_id, body.output))
    return run_queries.run_after_command(engine, run_id)
