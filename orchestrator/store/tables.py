"""The schema. Times are seconds since the epoch, and a `body` is the JSON of the core's record.

JSON is stored as text, so that both databases give back exactly what they were given. The other columns repeat
what queries filter on. There are no foreign keys: a run's rows are written and removed together, under its revision.
"""

from typing import Any

from sqlalchemy import Boolean, Column, Double, Index, Integer, MetaData, Table, Text, text

metadata = MetaData()

# Compared byte by byte, so that order and paging agree on both databases.
Id = Text().with_variant(Text(collation="C"), "postgresql")


def _key(name: str, kind: Any = Id) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))


# Workflows

workflows = Table(
    "workflows",
    metadata,
    _key("id"),
    _required("version", Integer),
    _required("name"),
    Column("description", Text),
    Column("visible_to", Text),
    _required("digest"),
)

workflow_versions = Table(
    "workflow_versions",
    metadata,
    _key("workflow_id"),
    _key("version", Integer),
    _required("format", Integer),
    _required("document"),  # As its author wrote it.
    _required("definition"),  # With the defaults of its day filled in, so that later defaults change no run.
    _required("created_at", Double),
    _required("created_by"),
)

# Runs

runs = Table(
    "runs",
    metadata,
    _key("id"),  # Begins with the time, so it sorts by age.
    _required("workflow_id", Id),
    _required("status"),
    _required("revision", Integer),
    Column("finished_at", Double),
    _required("body"),
    Column("state_bytes", Integer, nullable=False, server_default="0"),
    Index("runs_by_workflow", "workflow_id", "id"),
    Index("runs_by_status", "status", "id"),
    _partial("runs_by_end", "finished_at", where="finished_at IS NOT NULL"),
)

starts = Table(
    "starts",
    metadata,
    _key("run_id"),
    _required("workflow_id", Id),
    Column("start_key", Id),  # A digest of the idempotency key.
    _required("input"),
    _partial("starts_by_key", "workflow_id", "start_key", where="start_key IS NOT NULL", unique=True),
)

# The newest run for each value of a workflow's `replace_waiting`.
replacements = Table(
    "replacements",
    metadata,
    _key("workflow_id"),
    _key("key"),
    Column("run_id", Id),
    Index("replacements_by_run", "run_id"),
)

# A row for each key, so that changing one rewrites no other. `slot` is the key, or a digest of a long one.
state = Table("state", metadata, _key("run_id"), _key("slot"), _required("key"), _required("body"))

joins = Table("joins", metadata, _key("run_id"), _key("node_id"), _required("body"))

exits = Table("exits", metadata, _key("run_id"), _key("node_id"), _required("body"))

# Live work nodes and delays.
queue = Table(
    "queue",
    metadata,
    _key("run_id"),
    _key("number", Integer),
    Column("queue", Id),
    Column("queued_at", Double),
    Column("sent_at", Double),  # Set while a message should be on the broker.
    Column("holder", Id),
    Column("lease_until", Double),
    Column("due_at", Double),
    _required("body"),
    _partial("queue_by_message", "queue", "sent_at", where="sent_at IS NOT NULL"),
    _partial("queue_by_lease", "lease_until", where="lease_until IS NOT NULL"),
    _partial("queue_by_timer", "due_at", where="due_at IS NOT NULL"),
)

# Open gates.
gates = Table(
    "gates",
    metadata,
    _key("run_id"),
    _key("number", Integer),
    _required("node_id", Id),
    _required("workflow_id", Id),
    _required("external", Boolean),
    Column("report_key", Id),  # A digest of an external gate's id and pinned subject.
    _required("opened_at", Double),
    _required("urgency", Double),
    Column("due_at", Double),
    _required("shut_out"),  # The tags of those who cannot sign now, each as JSON text.
    _required("body"),
    Index("gates_by_age", "opened_at", "run_id", "number"),
    Index("gates_by_urgency", "urgency", "run_id", "number"),
    _partial("gates_by_timer", "due_at", where="due_at IS NOT NULL"),
    _partial("gates_by_report", "report_key", where="report_key IS NOT NULL"),
)

# Whom each open gate asks now, so that a page of somebody's approvals is a range of an index.
inbox = Table(
    "inbox",
    metadata,
    _key("run_id"),
    _key("entry"),
    _required("number", Integer),
    _required("tag", Id),
    _required("opened_at", Double),
    _required("urgency", Double),
    Index("inbox_by_age", "tag", "opened_at", "run_id", "number"),
    Index("inbox_by_urgency", "tag", "urgency", "run_id", "number"),
)

# Whom a run's gates have ever asked, and who may therefore see it.
asked = Table("asked", metadata, _key("run_id"), _key("tag"), Index("asked_by_tag", "tag", "run_id"))

# History

steps = Table("steps", metadata, _key("run_id"), _key("number", Integer), _required("body"))

events = Table(
    "events",
    metadata,
    _key("run_id"),
    _key("seq", Integer),
    _required("at", Double),
    _required("body"),
    Index("events_by_time", "at", "run_id", "seq"),
)

# The table keeps the name that it was released with.
decision_log = Table(
    "receipts",
    metadata,
    _key("run_id"),
    _key("seq", Integer),
    _required("number", Integer),
    _required("workflow_id", Id),
    _required("at", Double),
    _required("actor"),
    Column("person", Text),
    Column("retry_key", Id),
    _required("body"),
    Index("receipts_by_time", "at", "run_id", "seq"),
)

# Changes to workflows, users, keys and delegations.
changes = Table(
    "changes",
    metadata,
    _key("id"),
    _required("at", Double),
    _required("kind"),
    _required("actor"),
    Column("credential", Text),
    _required("data"),
    Index("changes_by_time", "at", "id"),
)

# People

users = Table("users", metadata, _key("name"), _required("body"))

user_tags = Table(
    "user_tags",
    metadata,
    _key("tag"),
    _key("name"),
    Column("identity", Id, unique=True),  # The tag again, where it may belong to one user only.
    Index("user_tags_by_name", "name"),
)

keys = Table(
    "keys",
    metadata,
    _key("id"),
    _required("name", Id),
    Column("token_hash", Id, nullable=False, unique=True),
    Column("capabilities", Text),
    _required("created_at", Double),
    Index("keys_by_user", "name", "id"),
)

# Who signs in as which user. `roles` are those that the provider's groups gave at the last sign-in.
identities = Table(
    "identities",
    metadata,
    _key("issuer"),
    _key("subject"),
    _required("name", Id),
    _required("roles"),
    Index("identities_by_user", "name", "issuer", unique=True),
)

delegations = Table(
    "delegations",
    metadata,
    _key("id"),
    _required("delegator", Id),
    _required("delegate", Id),
    _required("starts_at", Double),
    _required("ends_at", Double),
    Index("delegations_by_delegator", "delegator"),
    Index("delegations_by_delegate", "delegate"),
)

# Upkeep

# What must still be sent: alerts, and replies to broker triggers. A row that was given up has no `due_at`.
outbox = Table(
    "outbox",
    metadata,
    _key("id"),
    Column("run_id", Id),
    _required("channel", Id),
    _required("payload"),
    _required("created_at", Double),
    Column("due_at", Double),
    _required("attempts", Integer),
    Column("error", Text),
    Index("outbox_by_time", "channel", "due_at"),
    Index("outbox_by_run", "run_id"),
)

# Direct messages that ask for a decision, until they have been updated to say how their gate closed.
slack_messages = Table(
    "slack_messages", metadata, _key("run_id"), _key("id"), _required("number", Integer), _required("body")
)

dead_letters = Table(
    "dead_letters", metadata, _key("id"), _required("at", Double), _required("body"), _required("error")
)

# Named numbers that processes share, such as when beat last ticked.
gauges = Table("gauges", metadata, _key("name"), _required("value", Double))
