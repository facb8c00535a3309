"""Administrative changes that need a second person."""

from sqlalchemy import Column, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required

# The run is the request for it. What takes effect is `body`, which nothing that reaches the run can alter.
held_changes = Table(
    "held_changes",
    metadata,
    key("run_id"),
    required("status"),
    required("digest", Id),
    required("body"),
    Column("error", Text),
    Column("key_id", Id),  # A key that it made, until its author collects the token.
    partial_index("held_changes_waiting", "digest", where="status = 'waiting'"),
)
