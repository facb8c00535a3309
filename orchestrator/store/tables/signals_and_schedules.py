"""Signals, the steps that wait for them, and schedules."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required

# A row for each step that waits for a signal. `address` is a digest of the name and key.
signal_waits = Table(
    "signal_waits",
    metadata,
    key("run_id"),
    key("number", Integer),
    required("address", Id),
    required("since", Double),
    Index("signal_waits_in_order", "address", "since", "run_id", "number"),
)

# Signals and early verdicts. A row has a `body` while it is kept, and stays a while longer to recognise a repeat.
signals = Table(
    "signals",
    metadata,
    key("id"),
    required("address", Id),
    Column("retry_key", Id),
    required("request", Id),  # A digest of what was sent.
    Column("run_id", Id),  # The run that took it.
    required("due_at", Double),  # When it expires, or without a body, when the row goes.
    Column("body", Text),
    Index("signals_by_time", "due_at"),
    partial_index("signals_kept", "address", "id", where="body IS NOT NULL"),
    partial_index("signals_by_retry_key", "retry_key", where="retry_key IS NOT NULL", unique=True),
    partial_index("signals_by_run", "run_id", where="run_id IS NOT NULL"),
)

# The schedules of each workflow's newest version.
schedules = Table(
    "schedules",
    metadata,
    key("workflow_id"),
    key("name"),
    required("timing"),
    required("paused", Boolean),
    Column("next_at", Double),
    Column("due_at", Double),  # When beat looks at it: `next_at`, or later after an unexpected error.
    Column("last_run_id", Id),
    Column("error", Text),  # Why its latest time started no run, unless that was skipped.
    partial_index("schedules_by_time", "due_at", where="due_at IS NOT NULL"),
)
