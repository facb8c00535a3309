"""The gate stage that an email or direct message is about, and whether its reader can still answer it."""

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
class GateStage:
    """One stage of one activation."""

    run_id: str
    number: int
    stage: int

    @property
    def activation_id(self) -> str:
        return activation_id(self.run_id, self.number)


@dataclass(frozen=True)
class Answerable:
    graph: Graph
    run: Run
    review: Review


@dataclass(frozen=True)
class NotAnswerable:
    """Why the reader cannot answer, in words that give away nothing of the request."""

    why: str
    # Whether the reader will never be able to answer, so the message needs no further updates.
    final: bool = False
    # The reader's own answer, if they gave one: `approve` or `reject`.
    answer: str | None = None


def current_status(engine: Engine, caller: Caller, gate_stage: GateStage) -> Answerable | NotAnswerable:
    user, now = caller.person, engine.now()
    with engine.database.snapshot() as connection:
        stored = StoredRun.load(connection, gate_stage.run_id)
        gate = stored.records.gates.get(gate_stage.number) if stored else None
        sees = not user.disabled and "view" in access.capabilities_on(connection, now, user, gate_stage.run_id)
        if stored is None or not sees:
            return NotAnswerable("This request is no longer available to you.", final=gate is None)
        if gate is None:
            return _closed(connection, gate_stage, user.name)
        run = stored.records.run
        graph = engine.graph(connection, run.workflow_id, run.version)
        (review,) = reviews.of_gates(connection, now, caller, [(graph, run, gate)])
    if any(vote.person == user.name and vote.stage == gate_stage.stage for vote in gate.votes):
        onward = "It is waiting for others" if gate.stage == gate_stage.stage else "It has moved on to a later stage"
        return NotAnswerable(f"You approved this. {onward}.", answer="approve")
    if gate.stage != gate_stage.stage:
        return NotAnswerable("This has moved on to a later stage.")
    return Answerable(graph, run, review) if review.can.seats else NotAnswerable("This no longer waits for you.")


def open_node(engine: Engine, gate_stage: GateStage) -> str | None:
    """The gate's node, if that stage is still open."""
    with engine.database.connect() as connection:
        stored = StoredRun.load(connection, gate_stage.run_id)
        gate = stored.records.gates.get(gate_stage.number) if stored else None
    return gate.node_id if gate and gate.stage == gate_stage.stage else None


def ending(engine: Engine, run_id: str, number: int) -> str:
    """How a gate closed, for somebody who is known to see its run."""
    with engine.database.connect() as connection:
        return _closed(connection, GateStage(run_id, number, 0), "").why


def _closed(connection: Connection, gate_stage: GateStage, name: str) -> NotAnswerable:
    records, status = gate_endings.of_gate(connection, gate_stage.run_id, gate_stage.number)
    closing = next((each for each in records if each.closed_gate), None)
    # An edit is recorded under the first stage of the gate that replaces this one, so its stage is not compared.
    own = [
        each for each in records if each.person == name and (each.stage == gate_stage.stage or status == "superseded")
    ]
    return NotAnswerable(wording.ending(closing, status), final=True, answer=own[-1].operation if own else None)
