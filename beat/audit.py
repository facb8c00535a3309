"""Orders new entries in the audit trail, so that a reader seldom has to order a backlog first."""

from orchestrator.engine.engine import Engine
from orchestrator.store.audit import audit_order

_MOST_PASSES = 10


def list_new_entries(engine: Engine) -> int:
    return audit_order.catch_up(engine.database, _MOST_PASSES)
