"""Add child runs, the commands that runs send each other, and limits on runs at once."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    # Nothing to fill in: no earlier run has a parent.
    op.add_column("runs", sa.Column("parent_id", _ID))
    _partial_index("runs_by_parent", "runs", ["parent_id", "id"], "parent_id IS NOT NULL")
    op.drop_index("runs_by_end", "runs")
    _partial_index("roots_by_end", "runs", ["finished_at"], "finished_at IS NOT NULL AND parent_id IS NULL")

    _table("commands", "command_id", kind=_ID, due_at=sa.Double(), body=sa.Text())
    op.create_index("commands_by_time", "commands", ["due_at"])
    _partial_index("commands_that_stop", "commands", ["run_id"], "kind IN ('cancel', 'fail')")
    _table("calls", "node_id", body=sa.Text())
    _table("children", "child_key", live=sa.Boolean(), child_id=_ID, body=sa.Text())
    _table("late_outputs", "node_id", body=sa.Text())
    _table("lineage", "workflow_id", root_id=_ID)
    op.create_index("lineage_by_root", "lineage", ["root_id"])
    _table("tickets", "ticket", line=_ID, has_turn=sa.Boolean(), most_at_once=sa.Integer())
    op.create_index("tickets_by_line", "tickets", ["line", "has_turn", "ticket"])


def _table(name: str, second_key: str, /, **columns: Any) -> None:
    keys = [sa.Column(key, _ID, primary_key=True) for key in ("run_id", second_key)]
    op.create_table(name, *keys, *(sa.Column(key, kind, nullable=key == "child_id") for key, kind in columns.items()))


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))
