"""How long gates and their signers took. Each index covers all that insights read, in the order of `seconds`."""

from sqlalchemy import Column, Double, Index, Integer, Table

from orchestrator.store.tables.columns import Id, key, metadata, required

# A row for each gate that has closed.
gate_times = Table(
    "gate_times",
    metadata,
    key("run_id"),
    key("number", Integer),
    required("workflow_id", Id),
    required("node_id", Id),
    required("opened_at", Double),
    required("ending", Id),  # `approved`, `rejected`, `timed_out` or `withdrawn`.
    Column("seconds", Double),  # Null if it was withdrawn.
    Index("gate_times_by_gate", "workflow_id", "node_id", "seconds", "opened_at", "ending"),
)

# A row for each approval, rejection or waiver by a user.
vote_times = Table(
    "vote_times",
    metadata,
    key("run_id"),
    key("seq", Integer),
    required("workflow_id", Id),
    required("person", Id),
    required("at", Double),
    required("seconds", Double),
    Index("vote_times_by_person", "person", "seconds", "at", "workflow_id"),
)
