"""Add signed receipts, and seals for the audit trail."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """A process with the key afterwards seals what is already stored."""
    op.create_table(
        "gate_receipts",
        sa.Column("run_id", _ID, primary_key=True),
        sa.Column("seq", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("node_id", _ID, nullable=False),
        sa.Column("unsigned", sa.Boolean(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    _partial_index("gate_receipts_unsigned", "gate_receipts", ["run_id"], "unsigned")
    op.create_table(
        "seals",
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("token", "until", "entries")),
    )
    op.create_table(
        "removals",
        sa.Column("removed_run", _ID, primary_key=True),
        sa.Column("cause", _ID, primary_key=True),
        sa.Column("older_than", sa.Double(), nullable=False),
        sa.Column("token", sa.Text()),
    )
    _partial_index("removals_unsigned", "removals", ["older_than"], "token IS NULL")
    op.add_column("workflow_versions", sa.Column("listed_at", sa.Double()))
    # A version is as old as the change that saved it. If that is not listed yet, the version is listed with it.
    listed_until = "(SELECT value FROM gauges WHERE name = 'audit_listed_until')"
    op.execute(f"UPDATE workflow_versions SET listed_at = created_at WHERE created_at <= {listed_until}")
    in_order = ["listed_at", "workflow_id", "version"]
    _partial_index("versions_in_order", "workflow_versions", in_order, "listed_at IS NOT NULL")
    _partial_index("versions_unlisted", "workflow_versions", ["created_at"], "listed_at IS NULL")
    op.execute("INSERT INTO gauges SELECT 'unsealed_until', value FROM gauges WHERE name = 'audit_listed_until'")


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))
