"""Work out how long each gate and signer took, and add the console's tables."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestrator.store.migrations.backfill import insert, progress, ranges, run, within

revision = "0009"
down_revision = "0008"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_RUNS_AT_ONCE = 500
# A larger event is read by itself, so that a batch stays small.
_INLINE_CHARACTERS = 20_000
_KINDS = "'gate_opened', 'gate_voted', 'gate_timed_out', 'gate_resolved', 'gate_withdrawn'"

Rows = list[dict[str, Any]]


def upgrade() -> None:
    op.create_table(
        "gate_times",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("workflow_id", _ID, nullable=False),
        sa.Column("node_id", _ID, nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("ending", _ID, nullable=False),
        sa.Column("seconds", sa.Double()),
    )
    op.create_table(
        "vote_times",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("seq", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("workflow_id", _ID, nullable=False),
        sa.Column("person", _ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
    )
    _fill()
    progress().say("  Building indexes")
    op.create_index("gate_times_by_gate", "gate_times", ["workflow_id", "node_id", "seconds", "opened_at", "ending"])
    op.create_index("vote_times_by_person", "vote_times", ["person", "seconds", "at", "workflow_id"])

    op.create_table(
        "sent_forms",
        sa.Column("digest", _ID, primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("answer", sa.Text()),
    )
    op.create_index("sent_forms_by_time", "sent_forms", ["at"])
    op.create_table(
        "user_zones", sa.Column("name", _ID, primary_key=True), sa.Column("zone", sa.Text(), nullable=False)
    )


def _fill() -> None:
    events = f"""
        SELECT e.run_id, e.seq, e.at, runs.workflow_id, receipts.person,
            CASE WHEN length(e.body) <= {_INLINE_CHARACTERS} THEN e.body END
        FROM events AS e JOIN runs ON runs.id = e.run_id AND {within("runs.id")}
        LEFT JOIN receipts ON receipts.run_id = e.run_id AND receipts.seq = e.seq AND {within("receipts.run_id")}
        WHERE {within("e.run_id")} AND e.kind IN ({_KINDS}) ORDER BY e.run_id, e.seq"""
    for bounds in ranges("Runs", "runs", "id", _RUNS_AT_ONCE):
        gates, votes = _times(run(events, bounds).all())
        insert("gate_times", gates)
        insert("vote_times", votes)


@dataclass
class _OpenGate:
    opened_at: float
    stage_began_at: float
    # Of its latest vote or deadline, which is what ends a stage.
    moved_at: float
    stage: int | None = None


def _times(events: Iterable[Any]) -> tuple[Rows, Rows]:
    """Events do not say who was a fallback, so these votes all count from the start of their stage."""
    opened: dict[tuple[str, int], _OpenGate] = {}
    gates, votes = Rows(), Rows()
    whole = "SELECT body FROM events WHERE run_id = :run_id AND seq = :seq"
    for run_id, seq, at, workflow_id, person, body in events:
        event = json.loads(body or run(whole, {"run_id": run_id, "seq": seq}).scalar_one())
        number, data = event["number"], event["data"]
        of_run = {"run_id": run_id, "workflow_id": workflow_id}
        if event["kind"] == "gate_opened":
            opened[run_id, number] = _OpenGate(at, at, at)
        elif (gate := opened.get((run_id, number))) is None:
            continue  # No stage applied, so it passed without opening.
        elif event["kind"] in ("gate_voted", "gate_timed_out"):
            if data.get("stage") != gate.stage:
                gate.stage, gate.stage_began_at = data.get("stage"), gate.moved_at
            gate.moved_at = at
            if person and data.get("operation") != "report":
                votes.append(of_run | {"seq": seq, "person": person, "at": at, "seconds": at - gate.stage_began_at})
        else:
            ending = _ending(event)
            which = {"number": number, "node_id": event["node_id"], "opened_at": gate.opened_at}
            seconds = None if ending == "withdrawn" else at - gate.opened_at
            gates.append(of_run | which | {"ending": ending, "seconds": seconds})
    return gates, votes


def _ending(event: dict[str, Any]) -> str:
    if event["kind"] == "gate_withdrawn":
        return "withdrawn"
    if event["actor"] == "system:timeout":
        return "timed_out"
    return "approved" if event["data"].get("approved") else "rejected"
