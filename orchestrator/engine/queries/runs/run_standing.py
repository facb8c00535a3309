"""Why a run stands where it does: who refused it, or what it waits for besides a gate."""

from typing import Literal

from sqlalchemy import Connection

from orchestrator.core.run import Run
from orchestrator.engine import views
from orchestrator.store.audit import audit_trail
from orchestrator_client import models

Hold = Literal["parent", "turn", "earlier_clean_up", "clean_up_due", "clean_up"]


def refusal(connection: Connection, run: Run, outcome: str | None) -> models.Event | None:
    """The vote or deadline behind that outcome. For a live run, the last rejection not yet followed by an approval.

    None if the refusal was in a child. Needs a snapshot.
    """
    if outcome not in ("rejected", "timed_out") and (run.ended or not run.rejected_gates):
        return None
    latest = {each.node_id: each for each in audit_trail.bare_decisions_of(connection, run.id) if each.closed_gate}
    refusals = [
        record.seq
        for record in latest.values()
        if not record.passed_gate
        and (record.operation == "timeout") == (outcome == "timed_out")
        and (run.status != "failed" or record.node_id in run.failed_nodes)
    ]
    found = audit_trail.events_of(connection, run.id, max(refusals) - 1, 1)[0] if refusals else []
    return views.event(run.id, found[0]) if found else None


def hold(run: Run) -> Hold | None:
    """What a live run waits for, or what an ended run has still to finish."""
    family = run.family
    if family is None:
        return None
    if run.ended:
        if family.clean_up_due:
            return "clean_up_due"
        return "clean_up" if family.clean_ups and family.busy_children else None
    if not family.held:
        return None
    if family.awaits_parent:
        return "parent"
    return "turn" if family.place and not family.place.used else "earlier_clean_up"
