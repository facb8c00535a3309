"""Routes for the record of decisions, and for erasing a run."""

from typing import Literal

from fastapi.responses import StreamingResponse

from orchestrator.api.rest import routing
from orchestrator.api.rest.list_filters import period
from orchestrator.api.rest.routing import PAGE, Body, Limit, Moment, TheCaller, TheEngine
from orchestrator.engine.commands import erasing
from orchestrator.engine.queries.audit import decision_records
from orchestrator.engine.queries.audit.decision_records import DecisionRecord
from orchestrator_client.models import Erased, Page

router = routing.router("Records")

_DOWNLOAD = {"Content-Disposition": 'attachment; filename="decisions.csv"', "X-Content-Type-Options": "nosniff"}


class EraseRequest(Body):
    reason: str | None = None
    """It stays in the audit trail."""


@router.get("/decisions", response_model=Page[DecisionRecord], responses={200: {"content": {"text/csv": {}}}})
def list_decisions(
    engine: TheEngine,
    caller: TheCaller,
    workflow_id: str | None = None,
    actor: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    format: Literal["json", "csv"] = "json",
    limit: Limit = PAGE,
    cursor: str | None = None,
) -> Page[DecisionRecord] | StreamingResponse:
    """One row for each decision, oldest first. `until` is exclusive. The CSV has every row, and so no pages."""
    wanted = decision_records.Filter(workflow_id or None, actor or None, *period(since, until))
    if format == "csv":
        return StreamingResponse(decision_records.decisions_csv(engine, caller, wanted), 200, _DOWNLOAD, "text/csv")
    return decision_records.decisions(engine, caller, wanted, limit=limit, cursor=cursor)


@router.post("/runs/{run_id}/erase")
def erase_run(engine: TheEngine, caller: TheCaller, run_id: str, body: EraseRequest | None = None) -> Erased:
    """Removes an ended run and its whole family for good, and leaves only who decided, which way and when."""
    return erasing.erase(engine, caller, run_id, body.reason if body else None)
