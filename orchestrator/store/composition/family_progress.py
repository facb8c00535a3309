"""How far a run's children have come, for its page and for lists."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, cast, func, select
from sqlalchemy.dialects.postgresql import JSON

from orchestrator.core.families.records import Call
from orchestrator.store import large_rows, rows
from orchestrator.store.tables import calls, children
from orchestrator_client.values import Json


def calls_of(connection: Connection, run_ids: Collection[str]) -> dict[str, list[Call]]:
    found: dict[str, list[Call]] = defaultdict(list)
    for run_id, body in connection.execute(select(calls.c.run_id, calls.c.body).where(calls.c.run_id.in_(run_ids))):
        call = rows.CALL.load(body)
        call.input = {}  # It may be large, and no page shows it.
        found[run_id].append(call)
    return {run_id: sorted(each, key=lambda call: call.number) for run_id, each in found.items()}


def children_by_state(connection: Connection, run_id: str) -> dict[int, dict[str, list[str]]]:
    """By call: the ids of the children that have started, under their outcome or else their phase."""
    state = func.coalesce(_reported(connection, "outcome"), _reported(connection, "phase"))
    wanted = select(children.c.child_key, children.c.child_id, state).order_by(children.c.child_key)
    found: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, child_id, name in connection.execute(
        wanted.where(children.c.run_id == run_id, children.c.child_id.is_not(None))
    ):
        found[int(key.partition("-")[0])][name].append(child_id)
    return found


def items(connection: Connection, run_id: str, child_ids: Collection[str]) -> dict[str, Json]:
    """The item that each of these children was started for, unless its record is large."""
    wanted = select(children.c.child_id, large_rows.if_small(connection, children.c.body))
    found = connection.execute(wanted.where(children.c.run_id == run_id, children.c.child_id.in_(child_ids)))
    return {child_id: rows.CHILD.load(body).item for child_id, body in found if body}


def _reported(connection: Connection, field: str) -> ColumnElement[Any]:
    if connection.dialect.name == "sqlite":
        return func.json_extract(children.c.body, f"$.report.{field}")
    reported: ColumnElement[Any] = cast(children.c.body, JSON)[("report", field)].astext
    return reported
