"""The schema. Times are seconds since the epoch, and a `body` is the JSON of the core's record.

JSON is stored as text, so that both databases give back exactly what they were given. The other columns repeat
what queries filter on. There are no foreign keys: a run's rows are written and removed together, under its revision.
"""

from orchestrator.store.tables.accounts import delegations, ended_sessions, identities, keys, user_tags, users
from orchestrator.store.tables.celery_tasks import due_tasks, parked_tasks
from orchestrator.store.tables.columns import metadata
from orchestrator.store.tables.console import sent_forms, user_zones
from orchestrator.store.tables.definitions import workflow_versions, workflows
from orchestrator.store.tables.families import calls, children, commands, late_outputs, lineage, tickets
from orchestrator.store.tables.files import file_chunks, files, run_files
from orchestrator.store.tables.held_changes import held_changes
from orchestrator.store.tables.history import changes, decision_log, events, steps
from orchestrator.store.tables.insights import gate_times, vote_times
from orchestrator.store.tables.open_gates import asked, gates, inbox, recounts
from orchestrator.store.tables.proof import gate_receipts, removals, seals
from orchestrator.store.tables.run_state import exits, joins, queue, replacements, runs, starts, state
from orchestrator.store.tables.search import search_words
from orchestrator.store.tables.signals_and_schedules import schedules, signal_waits, signals
from orchestrator.store.tables.upkeep import dead_letters, gauges, outbox, slack_messages

__all__ = [
    "asked",
    "calls",
    "changes",
    "children",
    "commands",
    "dead_letters",
    "decision_log",
    "delegations",
    "due_tasks",
    "ended_sessions",
    "events",
    "exits",
    "file_chunks",
    "files",
    "gate_receipts",
    "gate_times",
    "gates",
    "gauges",
    "held_changes",
    "identities",
    "inbox",
    "joins",
    "keys",
    "late_outputs",
    "lineage",
    "metadata",
    "outbox",
    "parked_tasks",
    "queue",
    "recounts",
    "removals",
    "replacements",
    "run_files",
    "runs",
    "schedules",
    "seals",
    "search_words",
    "sent_forms",
    "signal_waits",
    "signals",
    "slack_messages",
    "starts",
    "state",
    "steps",
    "tickets",
    "user_tags",
    "user_zones",
    "users",
    "vote_times",
    "workflow_versions",
    "workflows",
]
