"""Add Celery tasks that wait for approval."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "parked_tasks",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("task_key", _ID, nullable=False),
        sa.Column("asked", _ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("message", sa.Text()),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("parked_tasks_by_key", "parked_tasks", ["task_key", "asked"], unique=True)
    op.create_table(
        "due_tasks",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("worker_user", _ID, nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
    )
    op.create_index("due_tasks_by_time", "due_tasks", ["worker_user", "due_at"])
