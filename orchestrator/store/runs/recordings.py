"""Loads what runs did, for a replay."""

from collections.abc import Callable
from functools import cache

from sqlalchemy import Connection, bindparam, select

from orchestrator.core.plan.recording import Recording, Unknown
from orchestrator.core.plan.replay import MOVES_PER_RUN
from orchestrator.core.run import Run
from orchestrator.definition.model.graph import Graph
from orchestrator.store import driver_sql, rows
from orchestrator.store.tables import runs
from orchestrator_client import limits, values

# A family with more than this stored is not replayed.
_MOST_BYTES = 32 * limits.MIB
_PARTS = """
SELECT 'input' AS kind, 0 AS number, input AS body FROM starts WHERE run_id = :id
UNION ALL SELECT 'step', number, body FROM steps WHERE run_id = :id
UNION ALL SELECT 'decision', seq, body FROM receipts WHERE run_id = :id
"""
_SIZE = f"SELECT coalesce(sum(length(body)), 0) FROM ({_PARTS}) AS parts"
_CHILDREN = select(*rows.RUN_COLUMNS).where(runs.c.parent_id == bindparam("id")).limit(MOVES_PER_RUN + 1)


def recent(connection: Connection, workflow_id: str, limit: int) -> list[Run]:
    wanted = select(*rows.RUN_COLUMNS).where(runs.c.workflow_id == workflow_id).order_by(runs.c.id.desc()).limit(limit)
    return [rows.run_of(row) for row in connection.execute(wanted)]


class FamilyLoader:
    """Loads one run, and its descendants as a replay asks for them. Needs a snapshot."""

    def __init__(self, connection: Connection, graph_of: Callable[[str, int], Graph]) -> None:
        self._connection, self._graph_of = connection, graph_of
        self._room = _MOST_BYTES

    def load(self, run: Run) -> Recording:
        """Raises Unknown if the family is too large, or the run has just been removed."""
        [(size,)] = driver_sql.run(self._connection, _SIZE, {"id": run.id})
        self._room -= size
        if self._room < 0 or size == 0:
            raise Unknown
        parts = sorted(map(tuple, driver_sql.run(self._connection, _PARTS, {"id": run.id})))
        children = cache(lambda: self._children(run))

        @cache
        def child(node_id: str | None, visit: int, index: int) -> Recording | None:
            found = children().get((node_id, visit, index))
            return self.load(found) if found else None

        return Recording(
            run,
            next((values.loads(body) for kind, _, body in parts if kind == "input"), {}),
            self._graph_of(run.workflow_id, run.version),
            [rows.STEP.load(body) for kind, _, body in parts if kind == "step"],
            [rows.DECISION.load(body) for kind, _, body in parts if kind == "decision"],
            child,
        )

    def _children(self, run: Run) -> dict[tuple[str | None, int, int], Run]:
        started = [rows.run_of(row) for row in self._connection.execute(_CHILDREN, {"id": run.id})]
        if len(started) > MOVES_PER_RUN:
            raise Unknown
        linked = [(each.parent, each) for each in started if each.parent]
        calls: dict[str | None, dict[int, int]] = {}
        found = {}
        for parent, each in sorted(linked, key=lambda pair: pair[0].call):
            visits = calls.setdefault(parent.node_id, {})
            found[parent.node_id, visits.setdefault(parent.call, len(visits)), parent.index] = each
        return found
