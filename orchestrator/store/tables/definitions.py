"""Workflows and their versions."""

from sqlalchemy import Column, Double, Integer, Table, Text

from orchestrator.store.tables.columns import key, metadata, partial_index, required

workflows = Table(
    "workflows",
    metadata,
    key("id"),
    required("version", Integer),
    required("name"),
    Column("description", Text),
    Column("visible_to", Text),
    required("digest"),
)

workflow_versions = Table(
    "workflow_versions",
    metadata,
    key("workflow_id"),
    key("version", Integer),
    required("format", Integer),
    required("document"),  # As its author wrote it.
    required("definition"),  # With the defaults of its day filled in, so that later defaults change no run.
    required("created_at", Double),
    required("created_by"),
    Column("listed_at", Double),  # Its place among what is sealed. See `audit_order.py`.
    partial_index("versions_in_order", "listed_at", "workflow_id", "version", where="listed_at IS NOT NULL"),
    partial_index("versions_unlisted", "created_at", where="listed_at IS NULL"),
)
