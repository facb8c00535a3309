"""What has happened: finished steps, events, decisions and changes."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, required

steps = Table("steps", metadata, key("run_id"), key("number", Integer), required("body"))

events = Table(
    "events",
    metadata,
    key("run_id"),
    key("seq", Integer),
    required("at", Double),
    required("body"),
    Index("events_by_time", "at", "run_id", "seq"),
)

# The table keeps the name that it was released with.
decision_log = Table(
    "receipts",
    metadata,
    key("run_id"),
    key("seq", Integer),
    required("number", Integer),
    required("workflow_id", Id),
    required("at", Double),
    required("actor"),
    Column("person", Text),
    Column("retry_key", Id),
    required("body"),
    Index("receipts_by_time", "at", "run_id", "seq"),
)

# Changes to workflows, users, keys and delegations.
changes = Table(
    "changes",
    metadata,
    key("id"),
    required("at", Double),
    required("kind"),
    required("actor"),
    Column("credential", Text),
    required("data"),
    Index("changes_by_time", "at", "id"),
)
