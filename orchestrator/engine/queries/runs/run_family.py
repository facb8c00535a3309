"""A run's parent and children, as its page shows them. Only runs that the reader may see are named."""

from dataclasses import dataclass
from itertools import chain, islice

from sqlalchemy import Connection

from orchestrator.core.families.records import CLEAN_UP
from orchestrator.core.run import Run
from orchestrator.definition.model.graph import Graph
from orchestrator.engine.engine import Engine
from orchestrator.store.composition import family_progress
from orchestrator.store.lists import listings
from orchestrator.store.lists.listings import Scope
from orchestrator_client.values import Json

_MOST_NAMED = 8
# A child's outcome or phase, in the order in which a reader wants to see them.
_STATES = ("failed", "rejected", "timed_out", "paused", "resuming", "active", "cancelled", "success")


@dataclass(frozen=True)
class Relative:
    run: Run
    workflow_name: str


@dataclass(frozen=True)
class Children:
    """Those of one node, or the run's clean-ups if `node_id` is None."""

    node_id: str | None
    label: str
    total: int
    # By outcome or phase. Items that have yet to start are in none.
    counts: dict[str, int]
    first: list[Relative]
    # What each of those was started for, by its id.
    items: dict[str, Json]

    @property
    def ended(self) -> int:
        return sum(count for state, count in self.counts.items() if state not in ("paused", "resuming", "active"))


@dataclass(frozen=True)
class Family:
    parent: Relative | None
    children: list[Children]

    @property
    def clean_up_failed(self) -> bool:
        return any(each.node_id is None and each.ended > each.counts.get("success", 0) for each in self.children)


def of(engine: Engine, connection: Connection, scope: Scope, graph: Graph, run: Run) -> Family:
    """Needs a snapshot."""
    assert run.family

    def visible(run_ids: list[str]) -> list[Relative]:
        found = listings.runs_by_id(connection, listings.admitted(connection, scope, run_ids))
        return [
            Relative(each, engine.graph(connection, each.workflow_id, each.version).workflow.name)
            for each in filter(None, map(found.get, run_ids))
        ]

    started = family_progress.children_by_state(connection, run.id)

    def children(number: int, node_id: str | None, total: int) -> Children:
        by_state = {state: started[number][state] for state in _STATES if state in started[number]}
        first = visible(list(islice(chain(*by_state.values()), _MOST_NAMED)))
        label = "Clean-up" if node_id is None else graph.label(node_id)
        items = family_progress.items(connection, run.id, [each.run.id for each in first])
        return Children(node_id, label, total, {state: len(ids) for state, ids in by_state.items()}, first, items)

    calls = family_progress.calls_of(connection, [run.id]).get(run.id, [])
    groups = [children(call.number, call.node_id, call.total) for call in calls]
    groups += [children(CLEAN_UP, None, run.family.clean_ups)] if run.family.clean_ups else []
    parents = visible([run.family.parent.run_id]) if run.family.parent else []
    return Family(next(iter(parents), None), groups)
