"""Reading a small run whole with one statement. `large_runs` reads any run, but takes about ten."""

from collections import defaultdict
from functools import cache
from typing import Any

from sqlalchemy import Connection

from orchestrator.core import live_steps
from orchestrator.core.run import Run
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.store import driver_sql, rows
from orchestrator.store.lists.listings import Contents
from orchestrator_client import values

# Together these keep a small run far below the limit of an answer, so nothing of it is ever truncated.
_MOST_ROWS = 100
_LARGEST_BYTES = 32 * 1024
# Each table's key and text.
_PARTS = {
    "starts": ("run_id", "input"),
    "state": ("key", "body"),
    "joins": ("node_id", "body"),
    "exits": ("node_id", "body"),
    "queue": ("number", "body"),
    "gates": ("number", "body"),
    "steps": ("number", "body"),
}


def contents(connection: Connection, run_id: str) -> Contents | None:
    """None unless the run exists and is small. Check `shows_whole` too."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for table, key, text in driver_sql.run(connection, _statement(connection.dialect.name), {"id": run_id}):
        if text is None:
            return None
        found[table][key] = text
    if not found or any(len(each) > _MOST_ROWS for each in found.values()):
        return None
    [(revision, body)] = found["runs"].items()
    run = rows.run_of((body, int(revision)))
    if not _is_plain(run):
        return None

    def loaded(table: str, load: Any, key: Any = str) -> dict[Any, Any]:
        return {key(name): load(found[table][name]) for name in sorted(found[table], key=key)}

    return Contents(
        run,
        input=values.loads(found["starts"].get(run_id, "{}")),
        state=loaded("state", values.loads),
        joins={} if run.ended else loaded("joins", rows.JOIN.load),
        exits=loaded("exits", rows.EXIT.load),
        work=loaded("queue", rows.WORK.load, int),
        gates=loaded("gates", rows.GATE.load, int),
        steps=loaded("steps", rows.STEP.load, int),
    )


def just_started(turn: Turn) -> Contents | None:
    """From the turn that started a run, with no statement. None unless it is small, and has only queued work."""
    run, records = turn.run, turn.records
    if turn.steps or run.open_gates or not _is_plain(run):
        return None
    if run.live_work > _MOST_ROWS or run.state_bytes > _LARGEST_BYTES:
        return None
    state = dict(sorted(records.state.items()))
    return Contents(run, dict(records.input), state, dict(records.joins), work=dict(records.work))


def shows_whole(graph: Graph, found: Contents) -> bool:
    """A live step is stored as its template's values, and may be much larger once they are filled in."""
    return all(values.size(live_steps.work_step(graph, work).input) <= _LARGEST_BYTES for work in found.work.values())


def _is_plain(run: Run) -> bool:
    """Children, and the outcome of a run that ended before outcomes were stored, are in further tables."""
    return run.family is None and not (run.status == "success" and run.outcome is None)


@cache
def _statement(dialect: str) -> str:
    """A text that is too large comes as NULL, and a table gives at most one row too many."""
    parts = ["SELECT 'runs', CAST(revision AS text), body FROM runs WHERE id = :id"]
    for table, (key, text) in _PARTS.items():
        size = f"length(CAST({text} AS blob))" if dialect == "sqlite" else f"octet_length({text})"
        columns = f"'{table}', CAST({key} AS text), CASE WHEN {size} <= {_LARGEST_BYTES} THEN {text} END"
        parts.append(f"SELECT * FROM (SELECT {columns} FROM {table} WHERE run_id = :id LIMIT {_MOST_ROWS + 1}) AS part")
    return " UNION ALL ".join(parts)
