"""Routes for delegations."""

from typing import Annotated

from pydantic import Field

from orchestrator.api.rest import routing
from orchestrator.api.rest.changes import HELD
from orchestrator.api.rest.routing import PAGE, Body, Limit, Moment, TheCaller, TheEngine
from orchestrator.engine.identity import delegations
from orchestrator_client.models import Delegation, Page

router = routing.router("Users")

# JSON has only text for a time, which a strict body would refuse.
Written = Annotated[Moment, Field(strict=False)]


class DelegationRequest(Body):
    delegate: str
    """Who stands in: a name, email or alias."""
    ends_at: Written
    starts_at: Written | None = None
    """By default now."""
    user: str | None = None
    """Who is away. By default the caller; anybody else needs `manage`."""


@router.get("/delegations")
def list_delegations(
    engine: TheEngine, caller: TheCaller, user: str | None = None, limit: Limit = PAGE, cursor: str | None = None
) -> Page[Delegation]:
    """Those in force or to come that `user` gave or got. By default the caller's own, or with `manage` everybody's."""
    return delegations.listed(engine, caller, user=user, limit=limit, cursor=cursor)


@router.post("/delegations", status_code=201, responses=HELD)
def add_delegation(engine: TheEngine, caller: TheCaller, body: DelegationRequest) -> Delegation:
    """Names somebody to sign in a user's place for a span of time."""
    starts_at = body.starts_at.timestamp() if body.starts_at else None
    return delegations.add(
        engine, caller, body.delegate, ends_at=body.ends_at.timestamp(), starts_at=starts_at, user=body.user
    )


@router.delete("/delegations/{delegation_id}", status_code=204)
def end_delegation(engine: TheEngine, caller: TheCaller, delegation_id: str) -> None:
    """Votes that were cast under it stand."""
    delegations.end(engine, caller, delegation_id)
