"""What ties runs to each other: commands between them, children, and `concurrency` tickets."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table

from orchestrator.store.tables.columns import Id, key, metadata, partial_index, required

# The commands that stop their receiver, and so its descendants too.
STOPPING = "kind IN ('cancel', 'fail')"

# Commands yet to be carried out. `run_id` is the receiver's address, and `command_id` sorts in the order sent.
commands = Table(
    "commands",
    metadata,
    key("run_id"),
    key("command_id"),
    required("kind", Id),
    required("due_at", Double),  # From then on, beat carries it out.
    required("body"),
    Index("commands_by_time", "due_at"),
    partial_index("commands_that_stop", "run_id", where=STOPPING),
)

# A row for each `workflow` or `for_each` node that has begun.
calls = Table("calls", metadata, key("run_id"), key("node_id"), required("body"))

# A parent's record of each child. `run_id` is the parent's.
children = Table(
    "children",
    metadata,
    key("run_id"),
    key("child_key"),
    required("live", Boolean),
    Column("child_id", Id),
    required("body"),
)

# Outputs that arrived after a run's end, until its clean-up starts.
late_outputs = Table("late_outputs", metadata, key("run_id"), key("node_id"), required("body"))

# For each child, the saved workflows whose `visible_to` applies to it: its own and its ancestors'.
# The rows of a run that has decisions on record stay as long as those do.
lineage = Table(
    "lineage",
    metadata,
    key("run_id"),
    key("workflow_id"),
    required("root_id", Id),
    Index("lineage_by_root", "root_id"),
)

# The tickets of `concurrency` lines. `has_turn` says that one is granted.
tickets = Table(
    "tickets",
    metadata,
    key("run_id"),
    key("ticket"),
    required("line", Id),
    required("has_turn", Boolean),
    required("most_at_once", Integer),
    Index("tickets_by_line", "line", "has_turn", "ticket"),
)
