"""The numbers behind `/metrics` and `doctor`. They name no workflow, since one may be hidden from the caller."""

from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.store.monitoring import metrics
from orchestrator.store.monitoring.metrics import FleetMetrics


def read(engine: Engine, caller: Caller) -> FleetMetrics:
    caller.require("view")
    now = engine.now()
    with engine.database.snapshot() as connection:
        return metrics.read(connection, now)
