"""A column that says whether a seat on an open gate has been reassigned."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_BATCH = 200
_NEXT_BATCH = sa.text(
    "SELECT run_id, number, body FROM gates WHERE (run_id, number) > (:run_id, :number) "
    f"ORDER BY run_id, number LIMIT {_BATCH}"
)
_MARK = sa.text("UPDATE gates SET reassigned = TRUE WHERE run_id = :run_id AND number = :number")


def upgrade() -> None:
    op.add_column("gates", sa.Column("reassigned", sa.Boolean(), nullable=False, server_default=sa.false()))
    connection, last = op.get_bind(), {"run_id": "", "number": 0}
    while batch := connection.execute(_NEXT_BATCH, last).all():
        for run_id, number, body in batch:
            last = {"run_id": run_id, "number": number}
            if json.loads(body).get("handovers"):
                connection.execute(_MARK, last)
