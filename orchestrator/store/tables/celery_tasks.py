"""Celery tasks that wait for approval."""

from sqlalchemy import Column, Double, Index, Table, Text

from orchestrator.store.tables.columns import Id, key, metadata, required

parked_tasks = Table(
    "parked_tasks",
    metadata,
    key("run_id"),
    required("task_key", Id),  # A digest of the worker's user and the task's id.
    required("asked", Id),
    required("name"),
    Column("message", Text),  # Until the task is done.
    required("body"),
    Index("parked_tasks_by_key", "task_key", "asked", unique=True),
)

# The tasks that need sending, or whose lease or expiry is running. One that only waits costs a worker's poll nothing.
due_tasks = Table(
    "due_tasks",
    metadata,
    key("run_id"),
    required("worker_user", Id),
    required("due_at", Double),
    Index("due_tasks_by_time", "worker_user", "due_at"),
)
