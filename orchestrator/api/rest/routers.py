"""Every REST router, in the order of the OpenAPI document."""

from orchestrator.api.rest import (
    changes,
    files,
    gated_tasks,
    gates,
    requests,
    results,
    runs,
    schedules,
    signals,
    workflows,
)
from orchestrator.api.rest.identity import delegations, users
from orchestrator.api.rest.operations import alerts, dead_letters, health, metrics
from orchestrator.api.rest.records import decision_log, events, insights, receipts

ROUTERS = [
    health.router,
    workflows.router,
    runs.router,
    requests.router,
    files.router,
    gated_tasks.router,
    gates.router,
    events.router,
    receipts.router,
    receipts.public_router,
    results.router,
    signals.router,
    schedules.router,
    users.router,
    delegations.router,
    changes.router,
    decision_log.router,
    insights.router,
    alerts.router,
    dead_letters.router,
    metrics.router,
]
