"""Add signals and schedules."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "signal_waits",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("address", _ID, nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
    )
    op.create_index("signal_waits_in_order", "signal_waits", ["address", "since", "run_id", "number"])

    op.create_table(
        "signals",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("address", _ID, nullable=False),
        sa.Column("retry_key", _ID),
        sa.Column("request", _ID, nullable=False),
        sa.Column("run_id", _ID),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("body", sa.Text()),
    )
    op.create_index("signals_by_time", "signals", ["due_at"])
    _index_where_set("signals_kept", "signals", ["address", "id"], "body")
    _index_where_set("signals_by_retry_key", "signals", ["retry_key"], "retry_key", unique=True)
    _index_where_set("signals_by_run", "signals", ["run_id"], "run_id")

    op.create_table(
        "schedules",
        sa.Column("workflow_id", _ID, primary_key=True),
        sa.Column("name", _ID, primary_key=True),
        sa.Column("timing", sa.Text(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("next_at", sa.Double()),
        sa.Column("due_at", sa.Double()),
        sa.Column("last_run_id", _ID),
        sa.Column("error", sa.Text()),
    )
    _index_where_set("schedules_by_time", "schedules", ["due_at"], "due_at")


def _index_where_set(name: str, table: str, columns: list[str], column: str, *, unique: bool = False) -> None:
    where = sa.text(f"{column} IS NOT NULL")
    op.create_index(name, table, columns, unique=unique, postgresql_where=where, sqlite_where=where)
