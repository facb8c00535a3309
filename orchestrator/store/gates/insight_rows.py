"""The rows from which insights are counted. They are written with the command that closes a gate or casts a vote."""

from collections.abc import Mapping

from sqlalchemy import Connection, func, select

from orchestrator.core.gates.records import DecisionRecord, Gate
from orchestrator.core.gates.signers import signing_times
from orchestrator.core.run import POLICY, TIMEOUT, Event
from orchestrator.core.turn import Turn
from orchestrator.store.runs.batch import Row
from orchestrator.store.tables import delegations


def of_closed_gates(turn: Turn) -> list[Row]:
    closings = {event.number: event for event in turn.events if _ending(event)}
    return [
        {
            "run_id": turn.run.id,
            "number": step.number,
            "workflow_id": turn.run.workflow_id,
            "node_id": step.node_id,
            "opened_at": step.started_at,
            "ending": _ending(closing),
            "seconds": None if closing.kind == "gate_withdrawn" else closing.at - step.started_at,
        }
        for step in turn.steps
        if (closing := closings.get(step.number)) and step.started_at is not None
    ]


def of_votes(connection: Connection, turn: Turn, gates_before: Mapping[int, Gate]) -> list[Row]:
    """`gates_before` has the gates that the turn changed, as they were stored."""
    found = []
    for event in turn.events:
        record = turn.records.decisions.peek(event.seq) if event.kind == "gate_voted" else None
        if record and record.person and record.operation != "report" and record.number in gates_before:
            since = _able_since(connection, turn, gates_before[record.number], record)
            vote = {"seq": record.seq, "person": record.person, "at": record.at, "seconds": max(0, record.at - since)}
            found.append({"run_id": turn.run.id, "workflow_id": turn.run.workflow_id, **vote})
    return found


def _ending(event: Event) -> str | None:
    """None for any other event, and for a gate that passed without opening because no stage applied."""
    if event.kind == "gate_withdrawn":
        return "withdrawn"
    if event.kind != "gate_resolved" or event.actor == POLICY.name:
        return None
    if event.actor == TIMEOUT.name:
        return "timed_out"
    return "approved" if event.data["approved"] else "rejected"


def _able_since(connection: Connection, turn: Turn, gate: Gate, record: DecisionRecord) -> float:
    """Since when the voter could sign: when the seat opened, or for a delegate when the delegation began, if later."""
    seat = record.on_behalf_of or record.person or ""
    since = signing_times.seat_open_since(gate, seat, turn.directory)
    if record.on_behalf_of is None or seat in gate.handovers:
        return since
    theirs = (delegations.c.delegator == seat) & (delegations.c.delegate == record.person)
    began = select(func.max(delegations.c.starts_at)).where(theirs, delegations.c.starts_at <= record.at)
    return max(since, connection.scalar(began) or since)
