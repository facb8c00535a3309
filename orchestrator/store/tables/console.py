"""What the console remembers between requests."""

from sqlalchemy import Column, Double, Index, Table, Text

from orchestrator.store.tables.columns import key, metadata, required

# Forms that were acted on, by a digest. `answer` is null while the first copy is being carried out.
sent_forms = Table(
    "sent_forms",
    metadata,
    key("digest"),
    required("at", Double),
    Column("answer", Text),
    Index("sent_forms_by_time", "at"),
)

# The time zone of the browser that each user last came with, for the times in their emails.
user_zones = Table("user_zones", metadata, key("name"), required("zone"))
