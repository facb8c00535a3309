"""The console's list of runs: each with why it was refused, what it waits for, and how far its children are."""

from dataclasses import dataclass

from orchestrator.core.run import Run
from orchestrator.definition.model.graph import Graph
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.runs import run_queries, run_standing
from orchestrator.store.composition import family_progress
from orchestrator.store.lists import listings
from orchestrator_client import models


@dataclass(frozen=True)
class Row:
    run: models.RunSummary
    # The vote or deadline that refused it, and its gate's label.
    refusal: models.Event | None
    refused_at: str | None
    # Whether that refusal took the run round a loop.
    sent_back: bool
    hold: run_standing.Hold | None
    # How many children it has or will have, and how many have ended.
    children: int
    children_ended: int
    # For a child of a node, its place among the items, from 1.
    item: int | None


def rows(
    engine: Engine,
    caller: Caller,
    *,
    status: str | None,
    parent_id: str | None,
    wanted: Filter,
    limit: int,
    cursor: str | None,
) -> models.Page[Row]:
    page = run_queries.runs(
        engine, caller, status=status, parent_id=parent_id, wanted=wanted, limit=limit, cursor=cursor
    )
    with engine.database.snapshot() as connection:
        stored = listings.runs_by_id(connection, [each.id for each in page.items])
        calls = family_progress.calls_of(connection, [run.id for run in stored.values() if run.family])

        def row(shown: models.RunSummary, run: Run) -> Row:
            refusal, own = run_standing.refusal(connection, run, shown.outcome), calls.get(run.id, [])
            graph, parent = engine.graph(connection, run.workflow_id, run.version), run.parent
            return Row(
                run=shown,
                refusal=refusal,
                refused_at=graph.label(refusal.node_id) if refusal and refusal.node_id else None,
                sent_back=not run.ended and refusal is not None and _loops(graph, refusal),
                hold=run_standing.hold(run),
                children=sum(call.total for call in own),
                children_ended=sum(call.started - call.live for call in own),
                item=parent.index + 1 if parent and parent.node_id else None,
            )

        found = [row(each, stored[each.id]) for each in page.items if each.id in stored]
    return models.Page(items=found, next_cursor=page.next_cursor)


def _loops(graph: Graph, vote: models.Event) -> bool:
    return (vote.node_id, vote.data.get("outcome")) in graph.loops


def gone(engine: Engine, caller: Caller, run_ids: list[str]) -> set[str]:
    """Those that were erased, or that the caller may no longer see."""
    access.check_storable(run_ids)
    with engine.database.snapshot() as connection:
        return set(run_ids) - listings.admitted(connection, access.scope(connection, engine.now(), caller), run_ids)
