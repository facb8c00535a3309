"""The route for insights."""

from orchestrator.api.rest import routing
from orchestrator.api.rest.list_filters import period
from orchestrator.api.rest.routing import Moment, TheCaller, TheEngine
from orchestrator.engine.queries.gates import insights
from orchestrator_client.models import Insights

router = routing.router("Records")


@router.get("/insights")
def get_insights(
    engine: TheEngine,
    caller: TheCaller,
    workflow_id: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Insights:
    """Where requests wait. It counts the gates that opened, and the votes cast, in that time. `until` is exclusive."""
    return insights.report(engine, caller, insights.Filter(workflow_id or None, *period(since, until)))
