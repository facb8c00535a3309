"""Narrows a list of runs or gates to those that have certain words, were asked for by somebody, and so on."""

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Text, and_, any_, case, cast, func, literal, or_, select
from sqlalchemy.dialects.postgresql import ARRAY, JSON

from orchestrator.store import driver_sql
from orchestrator.store.tables import decision_log, gates, runs, search_words
from orchestrator.store.tables.search import FULL_TEXT
from orchestrator_client import values

# Up to this many matches are taken from the index and sorted. With more, a list fills sooner in its own order.
_MOST_SORTED = 5_000
# An id's time is its run's start, or a moment later if other starts overtook it.
_ID_LAG_SECONDS = 60


@dataclass(frozen=True)
class Search:
    """A filter as it is put to the database. It belongs to the snapshot that `prepare` was given."""

    sqlite: bool
    # A run must have one word of each group.
    groups: list[list[str]]
    # The runs that match `groups`. None if there are no groups, or more than `_MOST_SORTED` matches.
    run_ids: list[str] | None
    workflow_id: str | None = None
    since: float | None = None
    until: float | None = None
    decided_by: str | None = None
    outcome: str | None = None
    roots_only: bool = False

    def of_runs(self) -> list[ColumnElement[bool]]:
        conditions = self._shared(runs.c.id, runs.c.workflow_id)
        created = _created_at(sqlite=self.sqlite)
        if self.since is not None:
            conditions += [runs.c.id >= _id_at(self.since - 1e-5), created >= self.since]
        if self.until is not None:
            conditions += [runs.c.id < _id_at(self.until + _ID_LAG_SECONDS), created < self.until]
        if self.decided_by is not None:
            decided = select(decision_log.c.run_id).where(decision_log.c.person == self.decided_by)
            conditions.append(runs.c.id.in_(decided))
        if self.outcome is not None:
            conditions.append(_has_outcome(self.outcome, sqlite=self.sqlite))
        if self.roots_only:
            conditions.append(runs.c.parent_id.is_(None))
        return conditions

    def of_gates(self, *, already_matched: bool = False) -> list[ColumnElement[bool]]:
        """`since` and `until` are about when it opened. `already_matched` says that `run_ids` has been applied."""
        rest = replace(self, groups=[], run_ids=None) if already_matched and self.run_ids is not None else self
        conditions = rest._shared(gates.c.run_id, gates.c.workflow_id)
        conditions += [] if self.since is None else [gates.c.opened_at >= self.since]
        return conditions + ([] if self.until is None else [gates.c.opened_at < self.until])

    def among_matches(self, run_id: ColumnElement[str]) -> ColumnElement[bool]:
        """Needs `run_ids`. They go as one parameter, since thousands of parameters are slow to bind."""
        if self.sqlite:
            return run_id.in_(select(func.json_each(values.dumps(self.run_ids)).table_valued("value")))
        return run_id == any_(literal(self.run_ids, ARRAY(Text)))

    def _shared(self, run_id: ColumnElement[str], workflow_id: ColumnElement[str]) -> list[ColumnElement[bool]]:
        conditions = [] if self.workflow_id is None else [workflow_id == self.workflow_id]
        if self.run_ids is not None:
            conditions.append(self.among_matches(run_id))
        elif self.groups:
            position = func.instr if self.sqlite else func.strpos
            has = [or_(*(position(search_words.c.words, f" {word} ") > 0 for word in group)) for group in self.groups]
            # Not EXISTS, which PostgreSQL may turn into a join that reads every run's words.
            conditions.append(select(and_(*has)).where(search_words.c.run_id == run_id).scalar_subquery())
        return conditions


def prepare(connection: Connection, groups: list[list[str]], **others: Any) -> Search:
    """Needs a snapshot."""
    sqlite, run_ids = connection.dialect.name == "sqlite", None
    if groups and all(groups):
        run_ids = (_ask_sqlite if sqlite else _ask_postgres)(connection, groups)
    elif groups:
        run_ids = []
    return Search(sqlite, groups, run_ids, **others)


def _ask_sqlite(connection: Connection, groups: list[list[str]]) -> list[str] | None:
    # Words hold only letters and digits, so quotes keep them from being read as operators.
    query = " AND ".join("(" + " OR ".join(f'"{word}"' for word in group) + ")" for group in groups)
    matches = f"FROM {FULL_TEXT} WHERE {FULL_TEXT} MATCH :query"
    # First find out whether there are too many. That reads only the index, while fetching each id costs a read.
    if driver_sql.run(connection, f"SELECT 1 {matches} LIMIT 1 OFFSET {_MOST_SORTED}", {"query": query}):
        return None
    return [row[0] for row in driver_sql.run(connection, f"SELECT run_id {matches}", {"query": query})]


def _ask_postgres(connection: Connection, groups: list[list[str]]) -> list[str] | None:
    words = func.string_to_array(func.btrim(search_words.c.words), literal(" ", literal_execute=True))
    wanted = select(search_words.c.run_id).where(*(words.op("&&")(literal(group, ARRAY(Text))) for group in groups))
    # The planner assumes that two common words often occur together, and would then scan the whole table.
    connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    found = list(connection.scalars(wanted.limit(_MOST_SORTED + 1)))
    connection.exec_driver_sql("SET LOCAL enable_seqscan TO DEFAULT")
    return found if len(found) <= _MOST_SORTED else None


def _id_at(moment: float) -> str:
    return f"{min(max(0, int(moment * 1e6)), 16**14 - 1):014x}"


def _has_outcome(outcome: str, *, sqlite: bool) -> ColumnElement[bool]:
    """A run that ended before outcomes were stored goes by its error code, or else its status."""
    stored, code = (
        func.json_extract(runs.c.body, f"$.{name}") if sqlite else cast(runs.c.body, JSON)[name].astext
        for name in ("outcome", "error_code")
    )
    statuses = [outcome] if outcome in ("success", "cancelled") else ["success", "failed"]
    found = func.coalesce(stored, case((code.in_(["rejected", "timed_out"]), code), else_=runs.c.status))
    # Looking for the word first is far cheaper than parsing every run.
    mentioned = runs.c.body.contains(f'"{outcome}"', autoescape=True)
    return and_(runs.c.status.in_(statuses), case((mentioned, found)) == outcome)


def _created_at(*, sqlite: bool) -> ColumnElement[Any]:
    if sqlite:
        return func.json_extract(runs.c.body, "$.created_at")
    return cast(cast(runs.c.body, JSON)["created_at"].astext, Double)
