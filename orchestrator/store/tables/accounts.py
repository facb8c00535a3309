"""Users, their keys, their sign-in identities and their delegations."""

from sqlalchemy import Column, Double, Index, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, required

users = Table("users", metadata, key("name"), required("body"))

user_tags = Table(
    "user_tags",
    metadata,
    key("tag"),
    key("name"),
    Column("identity", Id, unique=True),  # The tag again, where it may belong to one user only.
    Index("user_tags_by_name", "name"),
)

keys = Table(
    "keys",
    metadata,
    key("id"),
    required("name", Id),
    Column("token_hash", Id, nullable=False, unique=True),
    Column("capabilities", Text),
    required("created_at", Double),
    Column("expires_at", Double),
    Column("last_used_at", Double),
    Index("keys_by_user", "name", "id"),
)

# Console sessions that were signed out, until their cookies expire.
ended_sessions = Table(
    "ended_sessions",
    metadata,
    key("id"),
    required("expires_at", Double),
    Index("ended_sessions_by_expiry", "expires_at"),
)

# Who signs in as which user. `roles` are those that the provider's groups gave at the last sign-in.
identities = Table(
    "identities",
    metadata,
    key("issuer"),
    key("subject"),
    required("name", Id),
    required("roles"),
    Index("identities_by_user", "name", "issuer", unique=True),
)

delegations = Table(
    "delegations",
    metadata,
    key("id"),
    required("delegator", Id),
    required("delegate", Id),
    required("starts_at", Double),
    required("ends_at", Double),
    Index("delegations_by_delegator", "delegator"),
    Index("delegations_by_delegate", "delegate"),
)
