"""Lists of open gates, narrowed in the query to what the caller may see."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Table, and_, func, select, tuple_

from orchestrator.core.gates.records import Gate
from orchestrator.store import large_rows, rows
from orchestrator.store.lists.listings import Scope, has_in_audience
from orchestrator.store.lists.search import Search
from orchestrator.store.tables import gates, inbox
from orchestrator.store.tables.open_gates import IS_STALLED
from orchestrator_client import values

Order = Literal["opened_at", "urgency"]
# A gate's sort key in a list: its age or urgency, its run and its number.
Position = tuple[float, str, int]
# For a user who sees only some runs, so many gates are tried in the list's own order before all of theirs are sorted.
_LOOKAHEAD = 2_000


@dataclass(frozen=True)
class ListedGate:
    """An open gate in a list. A large one is only read if the page has room for it."""

    place: Position
    # Empty for a large one.
    inline: str

    def read(self, connection: Connection) -> tuple[Gate, int]:
        """The gate and its size. Needs the snapshot that it was listed from."""
        this = select(gates.c.body).where(gates.c.run_id == self.place[1], gates.c.number == self.place[2])
        body = self.inline or connection.execute(this).scalar_one()
        return rows.GATE.load(body), len(body)


def inline_gate(connection: Connection) -> ColumnElement[str]:
    return func.coalesce(large_rows.if_small(connection, gates.c.body), "")


def listed_gates(found: Iterable[Sequence[Any]]) -> list[ListedGate]:
    """From rows that hold a position and then `inline_gate`."""
    return [ListedGate((row[0], row[1], row[2]), row[3]) for row in found]


def human_gates(
    connection: Connection,
    scope: Scope,
    order: Order,
    after: Position | None,
    limit: int,
    run_id: str | None = None,
    *,
    stalled: bool | None = None,
    search: Search | None = None,
) -> list[ListedGate]:
    wanted = _in_order(gates, inline_gate(connection), order, after, limit).where(~gates.c.external)
    if search is not None:
        wanted = wanted.where(*search.of_gates())
    if stalled is not None:
        wanted = wanted.where(IS_STALLED if stalled else ~gates.c.stalled)
    if run_id is not None:
        wanted = wanted.where(gates.c.run_id == run_id)
    if not scope.sees_by_role:
        # If they see many gates, the first few in the index fill a page, which saves sorting them all below.
        far_ahead = _in_order(gates, gates.c.external, order, after, 1).offset(_LOOKAHEAD)
        first = wanted.where(scope.admits_one(gates.c.run_id, gates.c.workflow_id))
        if end := connection.execute(far_ahead).first():
            first = first.where(tuple_(gates.c[order], gates.c.run_id, gates.c.number) <= tuple(end[:3]))
        if len(found := connection.execute(first).all()) == limit or end is None:
            return listed_gates(found)
    return listed_gates(connection.execute(wanted.where(scope.admits(gates.c.run_id, gates.c.workflow_id))))


@dataclass(frozen=True)
class Asking:
    """The open gates whose current stage asks one of `tags`, unless they shut out one of `own_tags`."""

    scope: Scope
    tags: Collection[str]
    own_tags: Collection[str]
    search: Search

    def with_tag(self, tag: str) -> ColumnElement[bool]:
        """On `inbox`."""
        if self.search.run_ids is None:
            return inbox.c.tag == tag
        # An expression, so that the database starts from the few matches and not from all that ask this tag.
        return and_(inbox.c.tag + "" == tag, self.search.among_matches(inbox.c.run_id))

    def conditions(self, connection: Connection) -> list[ColumnElement[bool]]:
        """On `gates`."""
        position = func.instr if connection.dialect.name == "sqlite" else func.strpos
        let_in = [position(gates.c.shut_out, values.dumps(tag)) == 0 for tag in self.own_tags]
        visible = self.scope.admits_one(gates.c.run_id, gates.c.workflow_id)
        return [visible, *let_in, *self.search.of_gates(already_matched=True)]

    def of_gate(self, connection: Connection, column: ColumnElement[Any]) -> ColumnElement[Any]:
        """For a row of `inbox`: that column of its gate, or null if the gate fails the conditions."""
        same_gate = (gates.c.run_id == inbox.c.run_id) & (gates.c.number == inbox.c.number)
        # Not a join: PostgreSQL would guess that hardly any gate lets them in, and so begin by reading every gate.
        return select(column).where(same_gate, *self.conditions(connection)).scalar_subquery()


def gates_asking(
    connection: Connection, asking: Asking, order: Order, after: Position | None, limit: int
) -> list[ListedGate]:
    body = asking.of_gate(connection, inline_gate(connection))
    wanted = _in_order(inbox, body, order, after, limit).where(body.is_not(None))
    # One index range per tag, merged here. With all tags in one query, the database would sort every match.
    ranges = [list(map(tuple, connection.execute(wanted.where(asking.with_tag(tag))))) for tag in asking.tags]
    distinct = (row for row, _ in groupby(heapq.merge(*ranges)))
    return listed_gates(islice(distinct, limit))


def gates_by_key(connection: Connection, keys: Sequence[tuple[str, int]]) -> list[ListedGate]:
    """By run and number, most urgent first."""
    place, exact = gates.c["urgency", "run_id", "number"], set(keys)
    wanted = select(*place, inline_gate(connection)).where(gates.c.run_id.in_({run_id for run_id, _ in keys}))
    wanted = wanted.where(gates.c.number.in_({number for _, number in keys})).order_by(*place)
    return [each for each in listed_gates(connection.execute(wanted)) if each.place[1:] in exact]


def gates_of_runs_asking(connection: Connection, tags: Collection[str], limit: int) -> list[tuple[str, int]]:
    """The open human gates of the runs that have one of these tags in their audience, newest first."""
    wanted = select(gates.c.run_id, gates.c.number).where(~gates.c.external, has_in_audience(gates.c.run_id, tags))
    return [(row.run_id, row.number) for row in connection.execute(wanted.order_by(gates.c.run_id.desc()).limit(limit))]


def _in_order(table: Table, body: ColumnElement[Any], order: Order, after: Position | None, limit: int) -> Any:
    place = (table.c[order], table.c.run_id, table.c.number)
    wanted = select(*place, body).order_by(*place).limit(limit)
    return wanted if after is None else wanted.where(tuple_(*place) > after)
