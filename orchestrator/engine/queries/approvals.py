"""Lists of open human gates: all that somebody may see, or those that they can sign now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection

from orchestrator.core.gates import eligibility
from orchestrator.core.gates.records import Gate
from orchestrator.core.run import Run
from orchestrator.core.users import Directory
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store import listings, rows
from orchestrator.store.listings import Order, Place, Scope
from orchestrator.store.users import StoredDirectory
from orchestrator_client import limits, models

Shown = TypeVar("Shown")


@dataclass(frozen=True)
class OpenGate:
    place: Place
    graph: Graph
    run: Run
    gate: Gate
    people: Directory

    def view(self) -> models.Approval:
        return models.Approval(
            run_id=self.run.id,
            workflow_id=self.run.workflow_id,
            workflow_name=self.graph.workflow.name,
            title=self.run.title,
            gate=views.gate(self.graph, self.run, self.gate, self.people),
        )

    def can_be_signed_by(self, caller: Caller) -> bool:
        seat = eligibility.find_seat(self.gate, self.graph.policies[self.gate.node_id], self.people, caller.person)
        return seat is not None and caller.key_allows("approve_gates") and not self.gate.unresolved


def listed(
    engine: Engine,
    caller: Caller,
    show: Callable[[OpenGate], Shown],
    *,
    mine: bool = False,
    run_id: str | None = None,
    order: Order = "opened_at",
    limit: int = limits.DEFAULT_PAGE_SIZE,
    cursor: str | None = None,
) -> models.Page[Shown]:
    """`show` is called while the snapshot is open. `OpenGate.view` gives what the API shows."""
    after, now = paging.start(limit, cursor, paging.Place), engine.now()
    if run_id is not None:
        access.require_on_run(engine, caller, run_id, "view")
    with engine.database.snapshot() as connection:
        directory = StoredDirectory(connection, now)
        scope = access.scope(connection, now, caller) if run_id is None else Scope([], True, [])
        found: list[OpenGate] = []
        # The query leaves out nearly all that the caller cannot sign. The core has the last word, and may want more.
        while len(found) <= limit:
            if mine:
                candidates = _asking(connection, caller, directory, scope, order, after, limit + 1)
            else:
                candidates = listings.human_gates(connection, scope, order, after, limit + 1, run_id)
            runs = listings.runs_by_id(connection, {place[1] for place, _ in candidates})
            for after, gate in candidates:
                run = runs[after[1]]
                each = OpenGate(after, engine.graph(connection, run.workflow_id, run.version), run, gate, directory)
                if not mine or each.can_be_signed_by(caller):
                    found.append(each)
            if len(candidates) <= limit:
                break
        return paging.page(found, limit, lambda each: each.place, show)


def _asking(
    connection: Connection,
    caller: Caller,
    directory: Directory,
    scope: Scope,
    order: Order,
    after: Place | None,
    limit: int,
) -> list[tuple[Place, Gate]]:
    user = caller.person
    if not (user.decides and caller.key_allows("approve_gates")):
        return []
    tags = user.tags.union(*(delegator.tags for delegator in directory.delegators(user)))
    own_tags = [*user.tags, rows.kind_tag(user.kind)]
    return listings.gates_asking(connection, scope, tags, own_tags, order, after, limit)
