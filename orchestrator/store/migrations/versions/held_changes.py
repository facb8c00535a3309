"""Add administrative changes that need a second person."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "held_changes",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("digest", _ID, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("key_id", _ID),
    )
    waiting = sa.text("status = 'waiting'")
    op.create_index("held_changes_waiting", "held_changes", ["digest"], sqlite_where=waiting, postgresql_where=waiting)
