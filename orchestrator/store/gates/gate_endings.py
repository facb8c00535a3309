"""What ended a request for a decision: how its gate closed, or that its reader was disabled."""

from sqlalchemy import Connection, exists, select

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.store import rows
from orchestrator.store.audit import audit_trail
from orchestrator.store.runs import large_runs
from orchestrator.store.tables import changes, events


def of_gate(connection: Connection, run_id: str, number: int) -> tuple[list[DecisionRecord], str | None]:
    """The decisions on it, without the values that they carried, and its step's status."""
    step = large_runs.ended_step(connection, run_id, number)
    return audit_trail.bare_decisions_of(connection, run_id, number), step.status if step else None


def canceller(connection: Connection, run_id: str) -> str | None:
    """Who cancelled the run, if that is the last thing that happened to it."""
    latest = select(audit_trail.LISTED_EVENT).where(events.c.run_id == run_id).order_by(events.c.seq.desc()).limit(1)
    event = rows.EVENT.load(body) if (body := connection.scalar(latest)) else None
    return event.actor if event and event.kind == "run_cancelled" else None


def user_disabled_since(connection: Connection, name: str, since: float) -> bool:
    return bool(connection.scalar(select(exists().where(changes.c.disabled_user == name, changes.c.at > since))))
