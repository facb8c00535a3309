"""What a personal message asks of its reader, and how that stands now."""

from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.core.run import Run, activation_id
from orchestrator.definition.model.graph import Graph
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import reviews
from orchestrator.engine.queries.reviews import Review
from orchestrator.store import gate_endings
from orchestrator.store.runs import StoredRun


@dataclass(frozen=True)
class Ask:
    """One stage of one activation."""

    run_id: str
    number: int
    stage: int

    @property
    def activation_id(self) -> str:
        return activation_id(self.run_id, self.number)


@dataclass(frozen=True)
class Waiting:
    graph: Graph
    run: Run
    review: Review


@dataclass(frozen=True)
class Over:
    """Why the reader cannot answer, in words that give away nothing of the request."""

    why: str
    # Whether that can never change.
    final: bool = False
    # The reader's own answer, if they gave one: `approve` or `reject`.
    answer: str | None = None


def standing(engine: Engine, caller: Caller, ask: Ask) -> Waiting | Over:
    user, now = caller.person, engine.now()
    with engine.database.snapshot() as connection:
        stored = StoredRun.load(connection, ask.run_id)
        gate = stored.records.gates.get(ask.number) if stored else None
        sees = not user.disabled and "view" in access.capabilities_on(connection, now, user, ask.run_id)
        if stored is None or not sees:
            return Over("This request is no longer available to you.", final=gate is None)
        if gate is None:
            return _closed(connection, ask, user.name)
        run = stored.records.run
        graph = engine.graph(connection, run.workflow_id, run.version)
        (review,) = reviews.of_gates(connection, now, caller, [(graph, run, gate)])
    if any(vote.person == user.name and vote.stage == ask.stage for vote in gate.votes):
        onward = "It is waiting for others" if gate.stage == ask.stage else "It has moved on to a later stage"
        return Over(f"You approved this. {onward}.", answer="approve")
    if gate.stage != ask.stage:
        return Over("This has moved on to a later stage.")
    return Waiting(graph, run, review) if review.can.seats else Over("This no longer waits for you.")


def open_node(engine: Engine, ask: Ask) -> str | None:
    """The gate's node, if that stage is still open."""
    with engine.database.connect() as connection:
        stored = StoredRun.load(connection, ask.run_id)
        gate = stored.records.gates.get(ask.number) if stored else None
    return gate.node_id if gate and gate.stage == ask.stage else None


def ending(engine: Engine, run_id: str, number: int) -> str:
    """How a gate closed, for somebody who is known to see its run."""
    with engine.database.connect() as connection:
        return _closed(connection, Ask(run_id, number, 0), "").why


def _closed(connection: Connection, ask: Ask, name: str) -> Over:
    records, status = gate_endings.of_gate(connection, ask.run_id, ask.number)
    closing = next((each for each in records if each.closed_gate), None)
    # An edit counts for the first stage of the gate that it opens, whichever stage it named.
    own = [each for each in records if each.person == name and (each.stage == ask.stage or status == "superseded")]
    return Over(wording.ending(closing, status), final=True, answer=own[-1].operation if own else None)
