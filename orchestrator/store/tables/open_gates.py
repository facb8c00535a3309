"""Open gates, and whom they ask."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text, false, text

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required

gates = Table(
    "gates",
    metadata,
    key("run_id"),
    key("number", Integer),
    required("node_id", Id),
    required("workflow_id", Id),
    required("external", Boolean),
    Column("report_key", Id),  # A digest of an external gate's id and pinned subject.
    required("opened_at", Double),
    required("urgency", Double),
    Column("due_at", Double),
    required("shut_out"),  # The tags of those who cannot sign now, each as JSON text.
    required("body"),
    Column("stalled", Boolean, nullable=False, server_default=false()),
    Column("reassigned", Boolean, nullable=False, server_default=false()),  # Whether it has any handover.
    partial_index("gates_stalled", "opened_at", "run_id", "number", where="stalled"),
    Index("gates_by_age", "opened_at", "run_id", "number"),
    Index("gates_by_urgency", "urgency", "run_id", "number"),
    partial_index("gates_by_timer", "due_at", where="due_at IS NOT NULL"),
    partial_index("gates_by_report", "report_key", where="report_key IS NOT NULL"),
)

# Spelt as in the partial index, since SQLite would not use it for `stalled = 1`.
IS_STALLED = text("stalled")

# Whom each open gate asks now, so that a page of somebody's approvals is a range of an index.
inbox = Table(
    "inbox",
    metadata,
    key("run_id"),
    key("entry"),
    required("number", Integer),
    required("tag", Id),
    required("opened_at", Double),
    required("urgency", Double),
    Index("inbox_by_age", "tag", "opened_at", "run_id", "number"),
    Index("inbox_by_urgency", "tag", "urgency", "run_id", "number"),
)

# Each run's audience: whom its gates have ever asked, and who asked for it. See `core/visibility.py`.
asked = Table("asked", metadata, key("run_id"), key("tag"), Index("asked_by_tag", "tag", "run_id"))

# Groups of open gates whose signers must be counted again. `after` is how far that has come.
recounts = Table(
    "recounts",
    metadata,
    key("tag"),
    required("version", Integer),
    required("due_at", Double),
    Column("after", Text),
    required("again", Boolean),
)
