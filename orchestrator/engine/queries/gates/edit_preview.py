"""What an edit would do, found by letting the core decide it on a copy that is never stored."""

from dataclasses import dataclass

from orchestrator.core.gates import decisions
from orchestrator.core.gates.records import Decision
from orchestrator.core.gates.values import edits
from orchestrator.core.run import split_activation_id
from orchestrator.definition.explain.gate_wording import stage_name
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.relatives import StoredRelatives
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class Edit:
    # A key that had no value is missing from `before`.
    before: JsonObject
    after: JsonObject
    lapsing: list[str]
    added_stages: list[str]
    # Whether this decision alone passes the gate. If not, the gate opens anew.
    passes: bool
    # As it reads with the new values.
    prompt: str


def edit(engine: Engine, caller: Caller, run_id: str, decision: Decision) -> Edit | None:
    """None if the decision is no edit. An edit that would be refused is refused here."""
    if decision.operation == "reject" or not decision.input:
        return None
    access.check_storable(*vars(decision).values())
    access.require_on_run(engine, caller, run_id, "manage" if decision.operation == "waive" else "approve_gates")
    now = engine.now()
    with engine.database.snapshot() as connection:
        turn = StoredRelatives(engine, connection, now).look_at(run_id)
        graph, records = turn.graph, turn.records
        gate = records.gates.get(split_activation_id(decision.activation_id or "")[1])
        if gate is None or not (keys := edits.edited_keys(turn, gate, decision.input)):
            return None
        after = {key: (gate.held | decision.input)[key] for key in keys}
        before = edits.values_before(turn, gate, after)
        lapsing = list(dict.fromkeys(vote.actor for vote in gate.votes))
        decided = decisions.decide(turn, decisions.Voter(caller.user, caller.actor), decision, records.run.last_step)
        reopened = records.gates.where(node_id=gate.node_id)
    stages = [index for anew in reopened for index in anew.stages]
    prompt = (gate if decided.record.closed_gate else reopened[0]).prompt
    added = [stage_name(graph.policies[gate.node_id].stages[i], i) for i in stages if i not in gate.stages]
    return Edit(before, after, lapsing, added, decided.record.closed_gate, prompt)
