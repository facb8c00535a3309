"""Lists of runs, narrowed in the query to what the caller may see."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, Table, and_, exists, func, or_, select, true

from orchestrator.core.gates.records import DecisionRecord, Gate
from orchestrator.core.run import Exit, Join, Run, Step, Work
from orchestrator.store import large_rows, rows, tables
from orchestrator.store.audit import audit_trail
from orchestrator.store.composition import families
from orchestrator.store.lists.search import Search
from orchestrator.store.tables import asked, gates, runs
from orchestrator_client import values
from orchestrator_client.values import JsonObject

Record = TypeVar("Record")


@dataclass(frozen=True)
class Scope:
    """Which runs somebody may see: `Viewer.capabilities` as a condition on many runs.

    They see a run whose audience has one of `tags`. Outside the hidden workflows, they also see every run if
    `sees_by_role`, and else those whose audience has one of `own_tags`.
    """

    tags: Collection[str]
    sees_by_role: bool
    hidden_workflows: Collection[str]
    own_tags: Collection[str] = ()

    def admits(self, run_id: Any, workflow_id: Any) -> ColumnElement[bool]:
        if self.sees_by_role:
            return self.not_hidden(run_id, workflow_id)
        # The query starts from `asked`, so its cost grows with the runs that this user sees, not with all runs.
        in_audience = run_id.in_(select(asked.c.run_id).where(asked.c.tag.in_([*self.tags, *self.own_tags])))
        return and_(in_audience, self.not_hidden(run_id, workflow_id))

    def admits_one(self, run_id: Any, workflow_id: Any) -> ColumnElement[bool]:
        """The same, for a query that has found its few runs by other means."""
        if self.sees_by_role:
            return self.not_hidden(run_id, workflow_id)
        # Not EXISTS, which PostgreSQL may turn into a join that reads all that this user sees.
        tag = select(asked.c.tag).where(asked.c.run_id == run_id, asked.c.tag.in_([*self.tags, *self.own_tags]))
        return and_(
            tag.limit(1).correlate_except(asked).scalar_subquery().is_not(None), self.not_hidden(run_id, workflow_id)
        )

    def not_hidden(self, run_id: Any, workflow_id: Any) -> ColumnElement[bool]:
        if not self.hidden_workflows:
            return true()
        hidden = workflow_id.in_(self.hidden_workflows) | families.governed_by(run_id, self.hidden_workflows)
        return or_(~hidden, has_in_audience(run_id, self.tags))


def audience_among(connection: Connection, run_id: str, tags: Collection[str]) -> set[str]:
    """Those of the tags that are in the run's audience."""
    return set(connection.scalars(select(asked.c.tag).where(asked.c.run_id == run_id, asked.c.tag.in_(tags))))


def has_in_audience(run_id: Any, tags: Collection[str]) -> ColumnElement[bool]:
    return exists().where(asked.c.run_id == run_id, asked.c.tag.in_(tags))


def page_of_runs(
    connection: Connection,
    scope: Scope,
    *,
    status: str | None,
    search: Search,
    parent_id: str | None,
    before: str | None,
    limit: int,
) -> list[Run]:
    """Newest first."""
    filters = [(runs.c.status, status), (runs.c.parent_id, parent_id)]
    chosen = [*search.of_runs(), *(column == value for column, value in filters if value is not None)]

    def newest(wanted: Select[Any], run_id: ColumnElement[Any]) -> Select[Any]:
        wanted = wanted.where(*chosen).order_by(run_id.desc()).limit(limit)
        return wanted if before is None else wanted.where(run_id < before)

    if scope.sees_by_role or search.run_ids is not None or parent_id is not None:
        wanted = select(*rows.RUN_COLUMNS).where(scope.admits_one(runs.c.id, runs.c.workflow_id))
        return [rows.run_of(row) for row in connection.execute(newest(wanted, runs.c.id))]
    # One index range per tag, merged here. With all tags in one query, the database would sort every match.
    audience = asked.alias("audience")
    seen = select(audience.c.run_id).join(runs, runs.c.id == audience.c.run_id)
    ranges = [seen.where(audience.c.tag == tag) for tag in scope.tags]
    ranges += [
        seen.where(audience.c.tag == tag, scope.not_hidden(runs.c.id, runs.c.workflow_id)) for tag in scope.own_tags
    ]
    found = {run_id for each in ranges for run_id in connection.scalars(newest(each, audience.c.run_id))}
    return sorted(runs_by_id(connection, heapq.nlargest(limit, found)).values(), key=lambda run: run.id, reverse=True)


def runs_by_id(connection: Connection, run_ids: Collection[str]) -> dict[str, Run]:
    found = map(rows.run_of, connection.execute(select(*rows.RUN_COLUMNS).where(runs.c.id.in_(run_ids))))
    return {run.id: run for run in found}


def admitted(connection: Connection, scope: Scope, run_ids: Collection[str]) -> set[str]:
    wanted = select(runs.c.id).where(runs.c.id.in_(run_ids), scope.admits(runs.c.id, runs.c.workflow_id))
    return set(connection.scalars(wanted))


def revisions(connection: Connection, run_ids: Collection[str]) -> dict[str, tuple[int, str]]:
    """Each run's revision and status: a cheap way to learn whether it has changed."""
    found = connection.execute(select(runs.c.id, runs.c.revision, runs.c.status).where(runs.c.id.in_(run_ids)))
    return {row.id: (row.revision, row.status) for row in found}


def gates_awaiting_report(connection: Connection, gate_id: str, subject: JsonObject) -> list[tuple[str, int]]:
    wanted = select(gates.c.run_id, gates.c.number).where(gates.c.report_key == rows.report_key(gate_id, subject))
    return [(row.run_id, row.number) for row in connection.execute(wanted.order_by(gates.c.run_id, gates.c.number))]


@dataclass
class Contents:
    """A run in full. `steps` has only those that have ended."""

    run: Run
    input: JsonObject = field(default_factory=dict)
    state: JsonObject = field(default_factory=dict)
    joins: dict[str, Join] = field(default_factory=dict)
    exits: dict[str, Exit] = field(default_factory=dict)
    work: dict[int, Work] = field(default_factory=dict)
    gates: dict[int, Gate] = field(default_factory=dict)
    steps: dict[int, Step] = field(default_factory=dict)
    # The decision that closed each gate's step. Only read where the run's outcome has to be worked out from them.
    closings: dict[int, DecisionRecord] = field(default_factory=dict)
    # The numbers of those that `large_runs` had no room for.
    truncated_steps: set[int] = field(default_factory=set)
    truncated_gates: set[int] = field(default_factory=set)
    # By `Step.call`. Read along with the steps.
    child_ids: dict[int, list[str]] = field(default_factory=dict)


def stored_bytes(connection: Connection, wanted: list[Run]) -> list[int]:
    """About how much `contents` would read for each."""
    texts = [tables.starts.c.input, tables.exits.c.body, tables.queue.c.body, gates.c.body]
    sums = (
        select(func.coalesce(func.sum(large_rows.size(connection, text)), 0)).where(text.table.c.run_id == runs.c.id)
        for text in texts
    )
    measured = select(runs.c.id, *(each.scalar_subquery() for each in sums))
    found = connection.execute(measured.where(runs.c.id.in_([run.id for run in wanted])))
    sizes = {run_id: sum(parts) for run_id, *parts in found}
    return [run.state_bytes + sizes[run.id] for run in wanted]


def contents(connection: Connection, wanted: list[Run], *, with_live: bool) -> list[Contents]:
    """Without ended steps. `with_live` adds live work and open gates, whatever their size. Needs a snapshot."""

    def by_run(table: Table, load: Callable[[str], Record], among: list[Run]) -> dict[str, dict[Any, Record]]:
        found: dict[str, dict[Any, Record]] = defaultdict(dict)
        if among:
            key = table.c.get("key", table.primary_key.columns[1])
            statement = select(table.c.run_id, key, table.c.body).where(table.c.run_id.in_([run.id for run in among]))
            for run_id, name, body in sorted(map(tuple, connection.execute(statement))):
                found[run_id][name] = load(body)
        return found

    starts = tables.starts.c
    started = select(starts.run_id, starts.input).where(starts.run_id.in_([run.id for run in wanted]))
    inputs = {row.run_id: values.loads(row.input) for row in connection.execute(started)}
    state = by_run(tables.state, values.loads, wanted)
    joins = by_run(tables.joins, rows.JOIN.load, [run for run in wanted if not run.ended])
    exits = by_run(tables.exits, rows.EXIT.load, wanted)
    work = by_run(tables.queue, rows.WORK.load, [run for run in wanted if with_live and run.live_work])
    opened = by_run(gates, rows.GATE.load, [run for run in wanted if with_live and run.open_gates])
    unsettled = [run for run in wanted if run.status == "success" and run.outcome is None]
    detoured = [run for run in unsettled if any(exit.detoured for exit in exits[run.id].values())]
    closings = {
        run.id: {each.number: each for each in audit_trail.bare_decisions_of(connection, run.id) if each.closed_gate}
        for run in detoured
    }
    parts: list[dict[str, Any]] = [inputs, state, joins, exits, work, opened, {}, closings]
    return [Contents(run, *(part.get(run.id, {}) for part in parts)) for run in wanted]
