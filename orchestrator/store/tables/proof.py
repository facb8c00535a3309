"""Receipts, and the seals of the audit trail."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required

# The name `receipts` belongs to the decision log.
gate_receipts = Table(
    "gate_receipts",
    metadata,
    key("run_id"),
    key("seq", Integer),
    required("node_id", Id),
    required("unsigned", Boolean),
    required("body"),
    partial_index("gate_receipts_unsigned", "run_id", where="unsigned"),
)

seals = Table("seals", metadata, key("number", Integer), required("token"), required("until"), required("entries"))

# Why sealed rows of a run are gone. The column is not `run_id`, since this row must outlast the run.
removals = Table(
    "removals",
    metadata,
    key("removed_run"),
    key("cause"),
    required("older_than", Double),
    Column("token", Text),
    partial_index("removals_unsigned", "older_than", where="token IS NULL"),
)
