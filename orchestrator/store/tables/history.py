"""What has happened: finished steps, events, decisions and changes."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required


def _salt() -> Column[str]:
    """Keys the row's digest in its seal. It is filled in with `listed_at`."""
    return Column("salt", Text, info={"filled_later": True})


def _audit_order(table: str, *keys: str) -> tuple[Column[float], Index, Index]:
    """A row's place in the audit trail, which `audit_order.py` gives it after it has committed."""
    return (
        Column("listed_at", Double, info={"filled_later": True}),
        partial_index(f"{table}_in_order", "listed_at", *keys, where="listed_at IS NOT NULL"),
        partial_index(f"{table}_unlisted", "at", where="listed_at IS NULL"),
    )


steps = Table(
    "steps",
    metadata,
    key("run_id"),
    key("number", Integer),
    required("body"),
    Column("brief", Text),  # For a large step: its body without input, output and subject.
)

events = Table(
    "events",
    metadata,
    key("run_id"),
    key("seq", Integer),
    required("at", Double),
    required("body"),
    *_audit_order("events", "run_id", "seq"),
    Column("kind", Text, nullable=False, server_default=""),
    Column("remark_on", Id),  # The gate's node, if the event is among the remarks that its reviewers see.
    Column("brief", Text),  # For an event with a long text: its body with that text cut.
    _salt(),
    partial_index("events_remarks", "run_id", "remark_on", "seq", where="remark_on IS NOT NULL"),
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
    *_audit_order("receipts", "run_id", "seq"),
    _salt(),
    Index("receipts_by_time", "at", "run_id", "seq"),
    Index("receipts_by_person", "person", "run_id"),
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
    *_audit_order("changes", "id"),
    Column("disabled_user", Id),  # The user, if the change left one disabled.
    _salt(),
    partial_index("changes_disabling", "disabled_user", "at", where="disabled_user IS NOT NULL"),
)
