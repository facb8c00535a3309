"""Routes for administrative changes that need a second person, and the answer of a route that holds one back."""

from typing import Any

from fastapi import FastAPI, Request, Response

from orchestrator.api import errors
from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import TheCaller, TheEngine
from orchestrator.engine.commands import approved_changes
from orchestrator.engine.queries.runs import run_queries
from orchestrator_client.changes import CHANGE_HEADER, Change
from orchestrator_client.errors import AwaitsApproval
from orchestrator_client.models import NewKey, Run

router = routing.router("Changes")

# For the `responses` of a route whose change may be held back.
HELD: dict[int | str, dict[str, Any]] = {202: {"model": Run, "description": "Not done yet: this request asks for it"}}
# The first release's client and CLI name only their HTTP library, and would take a 202 for success.
_FIRST_RELEASE = "python-httpx2/"


def install(app: FastAPI) -> None:
    @app.exception_handler(AwaitsApproval)
    def held(request: Request, error: AwaitsApproval) -> Response:
        if request.headers.get("user-agent", "").startswith(_FIRST_RELEASE):
            return errors.refusal(error)
        run = run_queries.run_after_command(request.app.state.engine, error.run_id)
        headers = {CHANGE_HEADER: run.id, "Location": f"/api/changes/{run.id}"}
        return Response(run.model_dump_json(), 202, headers, media_type="application/json")


@router.get("/changes/{run_id}")
def get_change(engine: TheEngine, caller: TheCaller, run_id: str) -> Change:
    """Whether the change that this run asks for has been made."""
    return approved_changes.get(engine, caller, run_id)


@router.post("/changes/{run_id}/key", status_code=201)
def collect_key(engine: TheEngine, caller: TheCaller, run_id: str) -> NewKey:
    """Gives the token of an approved key, once, to the user who asked for it."""
    return approved_changes.collect_key(engine, caller, run_id)
