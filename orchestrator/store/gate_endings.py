"""What ended a request for a decision: how its gate closed, or that its reader was disabled."""

from dataclasses import replace

from sqlalchemy import Connection, exists, func, select

from orchestrator.core import long_texts
from orchestrator.core.gates.records import DecisionRecord
from orchestrator.store import audit_trail, rows
from orchestrator.store.tables import changes, steps


def of_gate(connection: Connection, run_id: str, number: int) -> tuple[list[DecisionRecord], str | None]:
    """The decisions on it, without the values that they carried, and its step's status."""
    found = [
        replace(each, input={}, signed={}, subject=None, reason=each.reason and long_texts.beginning(each.reason))
        for each in audit_trail.decisions_of(connection, run_id, number)
    ]
    brief = select(func.coalesce(steps.c.brief, steps.c.body))
    step = connection.scalar(brief.where(steps.c.run_id == run_id, steps.c.number == number))
    return found, rows.STEP.load(step).status if step else None


def user_disabled_since(connection: Connection, name: str, since: float) -> bool:
    return bool(connection.scalar(select(exists().where(changes.c.disabled_user == name, changes.c.at > since))))
