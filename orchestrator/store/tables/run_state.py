"""Runs, and what each needs in order to go on."""

from sqlalchemy import Column, Double, Index, Integer, Table

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required

runs = Table(
    "runs",
    metadata,
    key("id"),  # Begins with the time, so it sorts by age.
    required("workflow_id", Id),
    required("status"),
    required("revision", Integer),
    Column("finished_at", Double),
    required("body"),
    Column("state_bytes", Integer, nullable=False, server_default="0"),
    Column("parent_id", Id),
    Index("runs_by_workflow", "workflow_id", "id"),
    Index("runs_by_status", "status", "id"),
    partial_index("runs_by_parent", "parent_id", "id", where="parent_id IS NOT NULL"),
    partial_index("roots_by_end", "finished_at", where="finished_at IS NOT NULL AND parent_id IS NULL"),
)

starts = Table(
    "starts",
    metadata,
    key("run_id"),
    required("workflow_id", Id),
    Column("start_key", Id),  # A digest of the idempotency key.
    required("input"),
    partial_index("starts_by_key", "workflow_id", "start_key", where="start_key IS NOT NULL", unique=True),
)

# The newest run for each value of a workflow's `replace_waiting`.
replacements = Table(
    "replacements",
    metadata,
    key("workflow_id"),
    key("key"),
    Column("run_id", Id),
    Index("replacements_by_run", "run_id"),
)

# A row for each key, so that changing one rewrites no other. `slot` is the key, or a digest of a long one.
state = Table("state", metadata, key("run_id"), key("slot"), required("key"), required("body"))

joins = Table("joins", metadata, key("run_id"), key("node_id"), required("body"))

exits = Table("exits", metadata, key("run_id"), key("node_id"), required("body"))

# Live steps other than gates: work nodes, delays, and waits for a signal or for children.
queue = Table(
    "queue",
    metadata,
    key("run_id"),
    key("number", Integer),
    Column("queue", Id),
    Column("queued_at", Double),
    Column("sent_at", Double),  # Set while a message should be on the broker.
    Column("holder", Id),
    Column("lease_until", Double),
    Column("due_at", Double),
    required("body"),
    partial_index("queue_by_message", "queue", "sent_at", where="sent_at IS NOT NULL"),
    partial_index("queue_by_lease", "lease_until", where="lease_until IS NOT NULL"),
    partial_index("queue_by_timer", "due_at", where="due_at IS NOT NULL"),
)
