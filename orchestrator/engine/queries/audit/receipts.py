"""A run's receipts."""

from orchestrator.core.run import activation_id
from orchestrator.engine.commands import late_receipts
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store.audit import receipts
from orchestrator.store.lists import listings
from orchestrator_client import limits
from orchestrator_client.models import GateReceipt, Page


def of_run(
    engine: Engine, caller: Caller, run_id: str, *, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> Page[GateReceipt]:
    """In the order of deciding. A process without the key leaves out those that nobody has signed yet."""
    access.require_on_run(engine, caller, run_id, "view")
    after = paging.start(limit, cursor, paging.Number) or 0
    _sign_all(engine, run_id)
    with engine.database.snapshot() as connection:
        found, more = receipts.page(connection, run_id, after, limit)
        if not found and not listings.runs_by_id(connection, [run_id]):
            raise no_such_run(run_id)
    items = [
        GateReceipt(node_id=each.node_id, activation_id=activation_id(run_id, each.number), token=each.token)
        for each in found
        if each.token
    ]
    return Page(items=items, next_cursor=paging.cursor_at(found[-1].seq) if more else None)


def last_token(engine: Engine, run_id: str) -> str | None:
    """Signs it first if need be. Does not check access."""
    _sign_all(engine, run_id)
    with engine.database.connect() as connection:
        receipt = receipts.last(connection, run_id)
    return receipt.token if receipt else None


def _sign_all(engine: Engine, run_id: str) -> None:
    while late_receipts.sign(engine, run_id):
        pass
