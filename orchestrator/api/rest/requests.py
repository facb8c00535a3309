"""Routes for requests, and for the answers of runs."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import Field

from orchestrator.api import long_polls
from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import Body, IdempotencyKey, TheCaller, TheEngine
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import requests
from orchestrator.engine.queries.runs import run_queries
from orchestrator_client import limits
from orchestrator_client.answers import Answer, Answers
from orchestrator_client.models import Run

router = routing.router("Requests")

Wait = Annotated[float, Field(ge=0, le=limits.WAIT_SECONDS, description="The most seconds to wait.")]


class AnswersRequest(Body):
    run_ids: Annotated[list[str], Field(min_length=1, max_length=limits.PAGE_SIZE, fail_fast=True)]
    wait: Wait = 0


@router.post("/requests", status_code=201, responses={200: {"model": Run, "description": "Made before"}})
def make_request(
    engine: TheEngine,
    caller: TheCaller,
    response: Response,
    body: ApprovalRequest,
    idempotency_key: IdempotencyKey = None,
) -> Run:
    """Asks for an approval, with no workflow. The run has one human gate, `request`, and executes nothing."""
    started = requests.make(engine, caller, body, idempotency_key=idempotency_key)
    response.status_code = 201 if started.created else 200
    return run_queries.run_after_command(engine, started.run_id)


@router.get("/runs/{run_id}/answer")
async def get_answer(request: Request, run_id: str, wait: Annotated[Wait, Query()] = 0) -> Answer:
    """Returns as soon as the run has ended, and otherwise after `wait` seconds, with a null `outcome`."""
    return await long_polls.answer(request, run_id, wait)


@router.post("/answers")
async def get_answers(request: Request, body: AnswersRequest) -> Answers:
    """Waits for many runs on one connection, and returns as soon as any has ended. Changes nothing."""
    run_ids = set(body.run_ids)
    found = await long_polls.progress(request, run_ids, body.wait)
    missing = run_ids - found.answers.keys() - found.waiting.keys()
    return Answers(answers=list(found.answers.values()), missing=sorted(missing))
