"""The gate stage that an email or direct message is about, and whether its reader can still answer it."""

from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.alerts.wording import Alert
from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Run
from orchestrator.definition.model.graph import Graph
from orchestrator.display import facts
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import reviews
from orchestrator.engine.queries.gates.reviews import Review
from orchestrator.store.audit import audit_trail
from orchestrator.store.gates import gate_endings
from orchestrator.store.lists import listings
from orchestrator.store.runs import large_runs
from orchestrator.store.runs.stored_run import StoredRun

UNAVAILABLE = "This request is no longer available to you."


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
    # Whether others can still answer it.
    stage_is_open: bool = False
    # Whether it passed with other values than the message showed.
    edited: bool = False


def current_status(engine: Engine, caller: Caller, gate_stage: GateStage) -> Answerable | NotAnswerable:
    user, now = caller.user, engine.now()
    with engine.database.snapshot() as connection:
        stored = StoredRun.load(connection, gate_stage.run_id)
        gate = stored.records.gates.get(gate_stage.number) if stored else None
        sees = not user.disabled and "view" in access.capabilities_on(connection, now, user, gate_stage.run_id)
        if stored is None or not sees:
            return NotAnswerable(UNAVAILABLE, final=gate is None)
        if gate is None:
            return _closed(connection, stored.records.run, gate_stage, user.name)
        run = stored.records.run
        graph = engine.graph(connection, run.workflow_id, run.version)
        (review,) = reviews.of_gates(connection, now, caller, [(graph, run, gate)])
    if any(vote.person == user.name and vote.stage == gate_stage.stage for vote in gate.votes):
        onward = "It is waiting for others" if gate.stage == gate_stage.stage else "It has moved on to a later stage"
        return NotAnswerable(
            f"You approved this. {onward}.", answer="approve", stage_is_open=gate.stage == gate_stage.stage
        )
    if gate.stage != gate_stage.stage:
        signers = [vote.actor for vote in gate.votes if vote.stage == gate_stage.stage]
        return NotAnswerable(f"{wording.approved_by(signers)}This has moved on to a later stage.")
    if not review.can.seats:
        return NotAnswerable("This no longer waits for you.", stage_is_open=True)
    return Answerable(graph, run, review)


def open_node(engine: Engine, gate_stage: GateStage) -> str | None:
    """The gate's node, if that stage is still open."""
    with engine.database.connect() as connection:
        stored = StoredRun.load(connection, gate_stage.run_id)
        gate = stored.records.gates.get(gate_stage.number) if stored else None
    return gate.node_id if gate and gate.stage == gate_stage.stage else None


def own_decisions(engine: Engine, caller: Caller, gate_stage: GateStage) -> list[DecisionRecord]:
    """What the caller has said at that activation, without the values."""
    with engine.database.snapshot() as connection:
        records = audit_trail.bare_decisions_of(connection, gate_stage.run_id, gate_stage.number)
    return [each for each in records if each.person == caller.user.name]


def as_passed(engine: Engine, gate_stage: GateStage) -> Alert | None:
    """The request with the values that its last signer changed it to. None if its run has gone."""
    run_id, number = gate_stage.run_id, gate_stage.number
    with engine.database.snapshot() as connection:
        run = listings.runs_by_id(connection, [run_id]).get(run_id)
        step = large_runs.ended_step(connection, run_id, number)
        closing = next(
            (each for each in audit_trail.decisions_of(connection, run_id, number) if each.closed_gate), None
        )
        if not (run and step and closing):
            return None
        graph = engine.graph(connection, run.workflow_id, run.version)
    policy = graph.policies[step.node_id]
    keys = [*(entry.key for entry in policy.shown), *closing.edited_keys]
    signed = {key: closing.signed[key] for key in keys if key in closing.signed}
    # The step of a very large gate is listed without its input.
    prompt = step.input["prompt"] if isinstance(step.input, dict) else ""
    return wording.passed(graph, run, prompt, facts.of_values(policy, signed, closing.signed, {}))


def _closed(connection: Connection, run: Run, gate_stage: GateStage, name: str) -> NotAnswerable:
    records, status = gate_endings.of_gate(connection, gate_stage.run_id, gate_stage.number)
    closing = next((each for each in records if each.closed_gate), None)
    # An edit is recorded under the first stage of the gate that replaces this one, so its stage is not compared.
    own = [
        each for each in records if each.person == name and (each.stage == gate_stage.stage or status == "superseded")
    ]
    editor = next((each.actor for each in records if each.edited_keys), None)
    by = gate_endings.canceller(connection, gate_stage.run_id) if status == "cancelled" else editor
    answer, edited = own[-1].operation if own else None, bool(closing and closing.edited_keys)
    return NotAnswerable(wording.ending(run, closing, status, by), final=True, answer=answer, edited=edited)
