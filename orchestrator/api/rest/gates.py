"""Routes for open gates."""

from typing import Annotated, Any

from fastapi import Response
from pydantic import Field

from orchestrator.api.rest import command_answers, routing
from orchestrator.api.rest.changes import HELD
from orchestrator.api.rest.command_answers import Prefer
from orchestrator.api.rest.list_filters import TheFilter
from orchestrator.api.rest.routing import PAGE, AsCaller, Body, IdempotencyKey, Items, Limit, TheCaller, TheEngine
from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import bulk_decisions, decisions
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_queries
from orchestrator_client import limits
from orchestrator_client.models import Approval, DecidedRun, DecisionResults, Page, Run

router = routing.router("Gates")


class AboutAGate(Body):
    activation_id: str | None = None
    """The gate as it was shown. With neither this nor `node_id`, the run must be paused on exactly one human gate."""
    node_id: str | None = None


class DecisionRequest(AboutAGate):
    approved: bool
    input: dict[str, Any] | None = None
    reason: str | None = None
    outcome: str | None = None
    subject: dict[str, Any] | None = None
    evidence_ids: Items[str] | None = None
    stage: int | None = None
    on_behalf_of: str | None = None
    """Whose place a delegate fills. By default their own, and else the first that is free."""

    def decision(self, idempotency_key: str | None = None) -> Decision:
        given = {name: value for name, value in self if value is not None and name not in ("approved", "run_id")}
        return Decision("approve" if self.approved else "reject", idempotency_key=idempotency_key, **given)

    def submit(self, engine: Engine, caller: Caller, run_id: str, idempotency_key: str | None = None) -> DecidedRun:
        decided, _ = decisions.decide(engine, caller, run_id, self.decision(idempotency_key))
        return DecidedRun(**dict(run_queries.run_after_command(engine, run_id)), idempotent=decided.idempotent)


class ListedDecision(DecisionRequest):
    run_id: str
    activation_id: str
    """The gate as it was shown."""
    stage: int


class DecisionsRequest(Body):
    decisions: Annotated[Items[ListedDecision], Field(max_length=limits.BULK_DECISIONS)]


class CommentRequest(AboutAGate):
    text: str


class ReassignRequest(AboutAGate):
    leaver: str = Field(alias="from")
    heir: str = Field(alias="to")
    reason: str


@router.get("/approvals")
def list_approvals(
    engine: TheEngine,
    caller: TheCaller,
    wanted: TheFilter,
    mine: bool = False,
    stalled: bool | None = None,
    limit: Limit = PAGE,
    cursor: str | None = None,
) -> Page[Approval]:
    """Open human gates, oldest first. `mine` keeps those that the caller can sign, `stalled` those that too few can."""
    return approvals.listed(
        engine, caller, approvals.OpenGate.view, mine=mine, stalled=stalled, wanted=wanted, limit=limit, cursor=cursor
    )


@router.post("/approvals/decide")
def decide_several(engine: TheEngine, caller: TheCaller, body: DecisionsRequest) -> DecisionResults:
    """Approves or rejects each. Each is judged and recorded alone, so read every result's `ok`."""
    wanted = [(each.run_id, each.decision()) for each in body.decisions]
    return DecisionResults(results=bulk_decisions.decide(engine, caller, wanted))


@router.post("/runs/{run_id}/approve", response_model=DecidedRun)
async def decide(
    engine: TheEngine,
    as_caller: AsCaller,
    run_id: str,
    body: DecisionRequest,
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Approves or rejects."""

    def submit(caller: Caller) -> Response:
        if command_answers.wants_minimal(prefer):
            decided, _ = decisions.decide(engine, caller, run_id, body.decision(idempotency_key))
            return command_answers.minimal({"id": run_id, "idempotent": decided.idempotent})
        return command_answers.whole(body.submit(engine, caller, run_id, idempotency_key))

    return await as_caller(submit)


@router.post("/runs/{run_id}/comments", status_code=201)
def comment(engine: TheEngine, caller: TheCaller, run_id: str, body: CommentRequest) -> Run:
    """Asks or answers a question at an open gate, without deciding it."""
    decisions.comment(engine, caller, run_id, body.text, activation=body.activation_id, node_id=body.node_id)
    return run_queries.run_after_command(engine, run_id)


@router.post("/runs/{run_id}/reassign", responses=HELD)
def reassign(engine: TheEngine, caller: TheCaller, run_id: str, body: ReassignRequest) -> Run:
    """Hands one user's seat on an open gate to another."""
    handover = {"leaver": body.leaver, "heir": body.heir, "reason": body.reason}
    decisions.reassign(engine, caller, run_id, activation=body.activation_id, node_id=body.node_id, **handover)
    return run_queries.run_after_command(engine, run_id)
