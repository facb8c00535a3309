"""Waiving and reassigning where they need a second person. `command` is what each does to the run."""

from orchestrator.core.gates import idempotency, ladder
from orchestrator.core.gates.decisions import Decided
from orchestrator.core.gates.records import Decision, Gate
from orchestrator.core.gates.values import material_keys
from orchestrator.core.run import Run
from orchestrator.core.turn import Turn
from orchestrator.core.users import find
from orchestrator.engine.engine import Command, Engine
from orchestrator.engine.identity import two_people
from orchestrator.engine.identity.access import Caller
from orchestrator_client.values import Json, JsonObject


def waive(
    engine: Engine, caller: Caller, run_id: str, decision: Decision, actor: str | None, command: Command[Decided]
) -> tuple[Decided, Run]:
    arguments = {"run_id": run_id, "decision": vars(decision), "actor": actor}
    with two_people.reviewed(engine, caller, "waive", arguments) as review:
        review.requested_by = actor

        def described(turn: Turn) -> Decided:
            ladder.fire_due(turn)
            open_before = {gate.number: (_about(turn, gate), _basis(turn, gate)) for gate in turn.records.gates.where()}
            decided = command(turn)
            if not decided.idempotent:
                record = decided.record
                about, basis = open_before[record.number]
                said = {name: getattr(record, name) for name in ("reason", "outcome", "input", "subject")}
                shown = about | {"values": record.signed} | {name: value for name, value in said.items() if value}
                prompt = f"{record.actor} asks to pass a gate of {turn.graph.workflow.name} without its approvals."
                review.describe(prompt, lambda: shown, basis=basis)
            return decided

        stored = review.unit.load(run_id)
        return review.unit.apply(stored, described), stored.records.run


def reassign(engine: Engine, caller: Caller, run_id: str, asked: JsonObject, command: Command[None]) -> None:
    with two_people.reviewed(engine, caller, "reassign", {"run_id": run_id, **asked}) as review:

        def described(turn: Turn) -> None:
            ladder.fire_due(turn)
            gate = idempotency.open_gate(turn, asked["activation"], asked["node_id"])
            basis = _basis(turn, gate)
            command(turn)
            leaver, heir = (user.name for key in ("leaver", "heir") if (user := find(turn.directory, asked[key])))
            shown = _about(turn, gate) | {"from": leaver, "to": heir, "reason": asked["reason"]}
            prompt = f"{caller.user.name} asks that {heir} take the seat of {leaver} on a gate."
            review.describe(prompt, lambda: shown, basis=[basis, leaver, heir])

        review.unit.apply(review.unit.load(run_id), described)


def _about(turn: Turn, gate: Gate) -> JsonObject:
    return {"run_id": turn.run.id, "workflow": turn.run.workflow_id, "gate": gate.node_id, "question": gate.prompt}


def _basis(turn: Turn, gate: Gate) -> Json:
    """What must be unchanged when the second person approves."""
    handovers = {seat: handover.to for seat, handover in gate.handovers.items()}
    return [gate.number, gate.stage, handovers, material_keys.signed_values(turn, gate), dict(gate.held)]
