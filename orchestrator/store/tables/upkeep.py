"""Messages to send, dead letters and shared numbers."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, required

# What must still be sent: alerts, and replies to broker triggers. A row that was given up has no `due_at`.
outbox = Table(
    "outbox",
    metadata,
    key("id"),
    Column("run_id", Id),
    required("channel", Id),
    required("payload"),
    required("created_at", Double),
    Column("due_at", Double),
    required("attempts", Integer),
    Column("error", Text),
    Index("outbox_by_time", "channel", "due_at"),
    Index("outbox_by_run", "run_id"),
)

# Direct messages that ask for a decision, until they have been updated to say how their gate closed.
slack_messages = Table(
    "slack_messages", metadata, key("run_id"), key("id"), required("number", Integer), required("body")
)

dead_letters = Table("dead_letters", metadata, key("id"), required("at", Double), required("body"), required("error"))

# Named numbers that processes share, such as when beat last ticked.
gauges = Table("gauges", metadata, key("name"), required("value", Double))
