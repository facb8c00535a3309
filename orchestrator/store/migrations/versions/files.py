"""Add files."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "files",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.Text()),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("uploaded_by", _ID),
        sa.Column("retry_key", _ID),
        sa.Column("expires_at", sa.Double()),
    )
    for name, column, unique in [("files_by_expiry", "expires_at", False), ("files_by_retry_key", "retry_key", True)]:
        where = sa.text(f"{column} IS NOT NULL")
        op.create_index(name, "files", [column], unique=unique, postgresql_where=where, sqlite_where=where)

    op.create_table(
        "file_chunks",
        sa.Column("file_id", _ID, primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )

    op.create_table(
        "run_files", sa.Column("run_id", _ID, primary_key=True), sa.Column("file_id", _ID, primary_key=True)
    )
    op.create_index("run_files_by_file", "run_files", ["file_id", "run_id"])
