"""What ended a request for a decision: how its gate closed, or that its reader was disabled."""

from sqlalchemy import Connection, select

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.store import rows
from orchestrator.store.tables import changes, decision_log, steps
from orchestrator_client import values


def of_gate(connection: Connection, run_id: str, number: int) -> tuple[list[DecisionRecord], str | None]:
    """The decisions on it, and its step's status."""
    decided = select(decision_log.c.body).where(decision_log.c.run_id == run_id, decision_log.c.number == number)
    step = connection.scalar(select(steps.c.body).where(steps.c.run_id == run_id, steps.c.number == number))
    found = [rows.DECISION.load(body) for body in connection.scalars(decided.order_by(decision_log.c.seq))]
    return found, rows.STEP.load(step).status if step else None


def user_disabled_since(connection: Connection, name: str, since: float) -> bool:
    wanted = select(changes.c.data).where(
        changes.c.at > since, changes.c.kind == "user_changed", changes.c.data.contains('"disabled":true')
    )
    return any(
        data["user"] == name and data["disabled"] for data in map(values.loads, connection.scalars(wanted).all())
    )
