"""Lists of open human gates: all that somebody may see, or those that they can sign now."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection

from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Run
from orchestrator.core.users import Directory
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import filters, paging
from orchestrator.engine.queries.filters import Filter
from orchestrator.store import rows
from orchestrator.store.gates import reviews
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.lists import gate_lists, listings
from orchestrator.store.lists.gate_lists import Asking, ListedGate, Order, Position
from orchestrator.store.lists.listings import Scope
from orchestrator.store.lists.search import Search
from orchestrator.store.runs.large_runs import Room
from orchestrator_client import limits, models

Shown = TypeVar("Shown")


@dataclass(frozen=True)
class OpenGate:
    place: Position
    graph: Graph
    run: Run
    gate: Gate
    directory: Directory
    # In bytes, as it is stored.
    size: int = 0

    def view(self) -> models.Approval:
        return models.Approval(
            run_id=self.run.id,
            workflow_id=self.run.workflow_id,
            workflow_name=self.graph.workflow.name,
            title=self.run.title,
            gate=views.gate(self.graph, self.run, self.gate, self.directory),
        )

    def can_be_signed_by(self, caller: Caller) -> bool:
        seat = eligibility.find_seat(self.gate, self.graph.policies[self.gate.node_id], self.directory, caller.user)
        return seat is not None and caller.key_allows("approve_gates") and not self.gate.unresolved


def listed(
    engine: Engine,
    caller: Caller,
    show: Callable[[OpenGate], Shown],
    *,
    mine: bool = False,
    stalled: bool | None = None,
    wanted: Filter = filters.EVERYTHING,
    run_id: str | None = None,
    order: Order = "opened_at",
    limit: int = limits.DEFAULT_PAGE_SIZE,
    cursor: str | None = None,
) -> models.Page[Shown]:
    """`show` is called while the snapshot is open. `OpenGate.view` gives what the API shows."""
    after, now = paging.start(limit, cursor, paging.Position), engine.now()
    if run_id is not None:
        access.require_on_run(engine, caller, run_id, "view")
    with engine.database.snapshot() as connection:
        directory = StoredDirectory(connection, now)
        scope = access.scope(connection, now, caller) if run_id is None else Scope([], True, [])
        search = wanted.prepare(connection, directory)

        def candidates(after: Position | None) -> list[ListedGate]:
            if mine:
                return gate_lists.gates_asking(
                    connection, _asking(caller, directory, scope, search), order, after, limit + 1
                )
            return gate_lists.human_gates(
                connection, scope, order, after, limit + 1, run_id, stalled=stalled, search=search
            )

        found = _open_gates(engine, connection, directory, candidates, after, limit)
        found = (each for each in found if stalled in (None, each.gate.stalled))
        # The query only narrows the list. The core has the last word on what the caller can sign.
        found = (each for each in found if not mine or each.can_be_signed_by(caller))
        # The console, which orders by urgency, shows each gate with values from its run's state.
        return _page(found, limit, show, with_state=order == "urgency")


def count(engine: Engine, caller: Caller, *, mine: bool, wanted: Filter = filters.EVERYTHING) -> int:
    """How many `listed` would give. It stops counting just past `limits.COUNTED_GATES`."""
    most, now = limits.COUNTED_GATES + 1, engine.now()
    with engine.database.snapshot() as connection:
        directory, scope = StoredDirectory(connection, now), access.scope(connection, now, caller)
        search = wanted.prepare(connection, directory)
        if not mine:
            return reviews.count_human_gates(connection, scope, search, most)
        certain, doubtful = reviews.gates_to_count(connection, _asking(caller, directory, scope, search), most)
        judged = _open_gates(engine, connection, directory, lambda _: doubtful, None, len(doubtful))
        return min(most, len(certain) + sum(each.can_be_signed_by(caller) for each in judged))


def _open_gates(
    engine: Engine,
    connection: Connection,
    directory: Directory,
    candidates: Callable[[Position | None], list[ListedGate]],
    after: Position | None,
    limit: int,
) -> Iterator[OpenGate]:
    """Reads each gate lazily. It asks for more candidates until a batch is not full."""
    while True:
        batch = candidates(after)
        runs = listings.runs_by_id(connection, {each.place[1] for each in batch})
        for each in batch:
            after, run = each.place, runs[each.place[1]]
            gate, size = each.read(connection)
            graph = engine.graph(connection, run.workflow_id, run.version)
            yield OpenGate(each.place, graph, run, gate, directory, size)
        if len(batch) <= limit:
            return


def _page(
    gates: Iterator[OpenGate], limit: int, show: Callable[[OpenGate], Shown], *, with_state: bool
) -> models.Page[Shown]:
    found, room = list[OpenGate](), Room()
    for each in gates:
        found.append(each)
        size = each.size + (each.run.state_bytes if with_state else 0)
        if len(found) > limit or (not room.take(size) and len(found) > 1):
            return paging.page(found, len(found) - 1, lambda each: each.place, show)
    return paging.page(found, limit, lambda each: each.place, show)


def _asking(caller: Caller, directory: Directory, scope: Scope, search: Search) -> Asking:
    user = caller.user
    tags = user.tags.union(*(delegator.tags for delegator in directory.delegators(user)))
    signs = user.decides and caller.key_allows("approve_gates")
    return Asking(scope, tags if signs else (), [*user.tags, rows.kind_tag(user.kind)], search)
