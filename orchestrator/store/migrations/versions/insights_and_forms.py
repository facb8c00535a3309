"""How long gates and signers took, the console's sent forms, and users' time zones."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_RUNS_AT_ONCE = 500
_KINDS = "'gate_opened', 'gate_voted', 'gate_timed_out', 'gate_resolved', 'gate_withdrawn'"

Rows = list[dict[str, Any]]


def upgrade() -> None:
    gate_times = op.create_table(
        "gate_times",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("workflow_id", _ID, nullable=False),
        sa.Column("node_id", _ID, nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("ending", _ID, nullable=False),
        sa.Column("seconds", sa.Double()),
    )
    vote_times = op.create_table(
        "vote_times",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("seq", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("workflow_id", _ID, nullable=False),
        sa.Column("person", _ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
    )
    _fill(gate_times, vote_times)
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


def _fill(gate_times: sa.Table, vote_times: sa.Table) -> None:
    connection, after = op.get_bind(), ""
    some_runs = sa.text(f"SELECT id FROM runs WHERE id > :after ORDER BY id LIMIT {_RUNS_AT_ONCE}")
    paths = [["number"], ["node_id"], ["actor"], ["data", "stage"], ["data", "approved"], ["data", "operation"]]
    events = sa.text(f"""
        SELECT e.run_id, e.seq, e.kind, e.at, runs.workflow_id, receipts.person, {", ".join(map(_field, paths))}
        FROM events AS e JOIN runs ON runs.id = e.run_id
        LEFT JOIN receipts ON receipts.run_id = e.run_id AND receipts.seq = e.seq
        WHERE e.run_id > :after AND e.run_id <= :last AND e.kind IN ({_KINDS}) ORDER BY e.run_id, e.seq""")
    while run_ids := connection.scalars(some_runs, {"after": after}).all():
        found = _times(connection.execute(events, {"after": after, "last": run_ids[-1]}).all())
        for table, rows in zip((gate_times, vote_times), found, strict=True):
            if rows:
                connection.execute(table.insert(), rows)
        after = run_ids[-1]


@dataclass
class _OpenGate:
    opened_at: float
    stage_began_at: float
    # Of its latest vote or deadline, which is what ends a stage.
    moved_at: float
    stage: str | None = None


def _times(events: Iterable[Any]) -> tuple[Rows, Rows]:
    """Events do not say who was a fallback, so these votes all count from the start of their stage."""
    opened: dict[tuple[str, str], _OpenGate] = {}
    gates, votes = Rows(), Rows()
    for event in events:
        of_run = {"run_id": event.run_id, "workflow_id": event.workflow_id}
        if event.kind == "gate_opened":
            opened[event.run_id, event.number] = _OpenGate(event.at, event.at, event.at)
        elif (gate := opened.get((event.run_id, event.number))) is None:
            continue  # No stage applied, so it passed without opening.
        elif event.kind in ("gate_voted", "gate_timed_out"):
            if event.stage != gate.stage:
                gate.stage, gate.stage_began_at = event.stage, gate.moved_at
            gate.moved_at = event.at
            if event.person and event.operation != "report":
                took = event.at - gate.stage_began_at
                votes.append(of_run | {"seq": event.seq, "person": event.person, "at": event.at, "seconds": took})
        else:
            ending = _ending(event)
            which = {"number": int(event.number), "node_id": event.node_id, "opened_at": gate.opened_at}
            seconds = None if ending == "withdrawn" else event.at - gate.opened_at
            gates.append(of_run | which | {"ending": ending, "seconds": seconds})
    return gates, votes


def _ending(event: Any) -> str:
    if event.kind == "gate_withdrawn":
        return "withdrawn"
    if event.actor == "system:timeout":
        return "timed_out"
    return "approved" if event.approved in ("true", "1") else "rejected"


def _field(path: list[str]) -> str:
    if op.get_bind().dialect.name == "sqlite":
        return f"CAST(json_extract(e.body, '$.{'.'.join(path)}') AS text) AS {path[-1]}"
    return f"(CAST(e.body AS json) #>> '{{{','.join(path)}}}') AS {path[-1]}"
