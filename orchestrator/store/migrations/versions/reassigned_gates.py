"""Mark the open gates on which a seat has been reassigned."""

import sqlalchemy as sa
from alembic import op

from orchestrator.store.migrations.backfill import json_text, ranges, run, within

revision = "0013"
down_revision = "0012"

_ROWS_AT_ONCE = 10_000


def upgrade() -> None:
    op.add_column("gates", sa.Column("reassigned", sa.Boolean(), nullable=False, server_default=sa.false()))
    has_handovers = f"{json_text('body', 'handovers')} <> '{{}}'"
    for bounds in ranges("Open gates", "gates", "run_id", _ROWS_AT_ONCE):
        run(f"UPDATE gates SET reassigned = TRUE WHERE {within('run_id')} AND {has_handovers}", bounds)
