"""The receipts of decided gates."""

from sqlalchemy import Connection, func, select, text, update

from orchestrator.core.gates.records import Receipt
from orchestrator.store import large_rows, rows
from orchestrator.store.tables import gate_receipts
from orchestrator_client import limits

# Spelt as the index's condition is, or SQLite would not use the index.
_IS_UNSIGNED = text("unsigned")


def page(connection: Connection, run_id: str, after: int, limit: int) -> tuple[list[Receipt], bool]:
    """In the order of deciding, and whether there are more. Needs a snapshot."""
    wanted = select(*gate_receipts.primary_key).where(gate_receipts.c.run_id == run_id, gate_receipts.c.seq > after)
    wanted = wanted.order_by(gate_receipts.c.seq).limit(limit + 1)
    measured = large_rows.measured(connection, wanted, gate_receipts, gate_receipts.c.body)
    found, more = large_rows.page(measured, limit, limits.PAGE_BYTES)
    return [rows.RECEIPT.load(row.text()) for row in found], more


def last(connection: Connection, run_id: str) -> Receipt | None:
    wanted = select(gate_receipts.c.body).where(gate_receipts.c.run_id == run_id)
    body = connection.scalar(wanted.order_by(gate_receipts.c.seq.desc()).limit(1))
    return rows.RECEIPT.load(body) if body else None


def unsigned(connection: Connection, run_id: str | None, limit: int) -> list[tuple[str, int, str]]:
    """The run's id, the `seq` and the body of each: of one run, or of all."""
    wanted = select(*gate_receipts.primary_key, gate_receipts.c.body).where(_IS_UNSIGNED).limit(limit)
    found = connection.execute(wanted.where(gate_receipts.c.run_id == run_id) if run_id else wanted)
    return [(row.run_id, row.seq, row.body) for row in found]


def count_unsigned(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(gate_receipts).where(_IS_UNSIGNED)).scalar_one()


def settle(connection: Connection, run_id: str, seq: int, receipt: Receipt) -> bool:
    """Replaces an unsigned receipt. Returns False if another process has done so."""
    this = update(gate_receipts).where(gate_receipts.c.run_id == run_id, gate_receipts.c.seq == seq, _IS_UNSIGNED)
    return bool(connection.execute(this.values(unsigned=False, body=rows.RECEIPT.dump(receipt))).rowcount)
