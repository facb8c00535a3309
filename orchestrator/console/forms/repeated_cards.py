"""Recognises a card's form that has been sent before, by a double click, a reload or a retry."""

from collections.abc import Mapping

from orchestrator.alerts.delivery import personal_messages
from orchestrator.console.html.state_labels import PAST_TENSE
from orchestrator.core.gates import idempotency
from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.core.gates.records import Decision, DecisionRecord
from orchestrator.core.run import split_activation_id
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates.reviews import Review
from orchestrator.store.gates import gate_endings
from orchestrator_client import values


def key(caller: Caller, form: Mapping[str, str]) -> str:
    """The same for every copy of a form, from whichever page and session."""
    return values.digest([caller.user.name, {name: form[name] for name in form if name not in ("csrf", "next")}])


def already(record: DecisionRecord) -> str:
    return f"You had already {PAST_TENSE[record.operation]} this. It counted once."


def done_before(
    engine: Engine, caller: Caller, run_id: str, form: Mapping[str, str], review: Review | None
) -> str | None:
    """For a form that was refused: what to say if an earlier copy of it worked. `review` is the gate as it is now."""
    verdict, name = form.get("verdict", "").partition(":")[0], caller.user.name
    if verdict in PAST_TENSE:
        gate_stage = GateStage(run_id, split_activation_id(form.get("activation_id", ""))[1], 0)
        retry_key = idempotency.retry_key(caller.user, Decision("approve", idempotency_key=key(caller, form)))
        own = personal_messages.own_decisions(engine, caller, gate_stage)
        return next((already(record) for record in own if record.retry_key == retry_key), None)
    if verdict == "cancel":
        with engine.database.connect() as connection:
            return "You had already cancelled this run." if gate_endings.canceller(connection, run_id) == name else None
    if verdict == "reassign" and review:
        asked = [name, *(form.get(field, "").strip().casefold() for field in ("leaver", "heir", "why"))]
        for each in [each for each in review.remarks if each.kind == "gate_reassigned"][-1:]:
            if asked == [each.actor, *(each.data[part].casefold() for part in ("from", "to", "reason"))]:
                return f"The place of {each.data['from']} had already gone to {each.data['to']}."
    return None
