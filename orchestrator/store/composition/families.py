"""Which runs belong together: a root and all of its descendants are a family."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select

from orchestrator.definition.model.workflow import inline_id
from orchestrator.store import rows
from orchestrator.store.tables import calls, children, decision_log, lineage, steps


def root_of(connection: Connection, run_id: str) -> str:
    """The run itself, unless it is a child. It is known as long as the child or one of its decisions is stored."""
    return connection.scalar(select(lineage.c.root_id).where(lineage.c.run_id == run_id).limit(1)) or run_id


def descendants(connection: Connection, root_id: str) -> list[str]:
    return sorted(set(connection.scalars(select(lineage.c.run_id).where(lineage.c.root_id == root_id))))


def child_ids(connection: Connection, run_id: str) -> dict[int, list[str]]:
    """A run's children in the items' order, by the number of the call that started them."""
    found: dict[int, list[str]] = defaultdict(list)
    started = select(children.c.child_key, children.c.child_id).where(children.c.run_id == run_id)
    for key, child_id in connection.execute(
        started.where(children.c.child_id.is_not(None)).order_by(children.c.child_key)
    ):
        found[int(key.partition("-")[0])].append(child_id)
    return found


def children_that_may_be_edited(connection: Connection, run_id: str) -> set[str]:
    """Those with a decision that gave input, or with children of their own. It may name others too."""
    child = children.c.child_id
    gave_input = exists().where(decision_log.c.run_id == child, decision_log.c.body.contains('"input":{"'))
    has_children = exists().where(calls.c.run_id == child)
    return set(connection.scalars(select(child).where(children.c.run_id == run_id, gave_input | has_children)))


def nodes_begun(connection: Connection, run_id: str) -> list[str]:
    wanted = select(func.coalesce(steps.c.brief, steps.c.body)).where(steps.c.run_id == run_id).order_by(steps.c.number)
    return [step.node_id for step in map(rows.STEP.load, connection.scalars(wanted)) if step.attempts]


def of_workflow(column: ColumnElement[str], workflow_id: str) -> ColumnElement[bool]:
    """Whether the column names this workflow, or one that is written inside it."""
    prefix = inline_id(workflow_id, "")
    return (column == workflow_id) | (func.substr(column, 1, len(prefix)) == prefix)


def governed_by(run_id: Any, workflow_ids: Collection[str]) -> ColumnElement[bool]:
    """Whether the run is a child to which the `visible_to` of one of these workflows applies."""
    return exists().where(lineage.c.run_id == run_id, lineage.c.workflow_id.in_(workflow_ids))


def forget(connection: Connection, run_ids: Collection[str]) -> None:
    """Drops the lineage of these removed runs, unless it still ties their decisions to their family."""
    decided = exists().where(decision_log.c.run_id == lineage.c.run_id)
    connection.execute(delete(lineage).where(lineage.c.run_id.in_(run_ids), ~decided))
