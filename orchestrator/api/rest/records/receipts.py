"""Routes for receipts, and for the keys that verify them."""

from typing import Any

from fastapi import APIRouter

from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import PAGE, Limit, TheCaller, TheEngine
from orchestrator.engine.queries.audit import receipts
from orchestrator_client.models import GateReceipt, Page

router = routing.router("Receipts")
public_router = APIRouter(tags=["Receipts"])


@router.get("/runs/{run_id}/receipts")
def list_receipts(
    engine: TheEngine, caller: TheCaller, run_id: str, limit: Limit = PAGE, cursor: str | None = None
) -> Page[GateReceipt]:
    """One for each time that a gate of the run was decided, in that order."""
    return receipts.of_run(engine, caller, run_id, limit=limit, cursor=cursor)


@public_router.get("/.well-known/jwks.json")
def public_keys(engine: TheEngine) -> dict[str, Any]:
    """The keys that verify receipts and seals: the current one, and then the retired ones. It needs no API key."""
    return engine.keyring.key_set()
