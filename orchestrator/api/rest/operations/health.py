"""Probes, which need no key."""

from fastapi import APIRouter

from orchestrator.api.errors import Refusal
from orchestrator.api.rest.routing import TheEngine

router = APIRouter(tags=["Health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"model": Refusal, "description": "The database is not available"}})
def ready(engine: TheEngine) -> dict[str, str]:
    """The database answers too. The broker is not checked, since commands work without it."""
    with engine.database.connect() as connection:
        connection.exec_driver_sql("SELECT 1")
    return {"status": "ok"}
