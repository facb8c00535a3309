"""Sends a card's form in answer to a personal message, which is about one stage of one activation and nothing else."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.alerts.delivery import personal_messages
from orchestrator.alerts.delivery.personal_messages import NotAnswerable
from orchestrator.console.forms import cards
from orchestrator.console.forms.cards import Sent
from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator_client.errors import Forbidden, GateClosed


def send(engine: Engine, caller: Caller, gate_stage: GateStage, form: Mapping[str, str]) -> Sent:
    """The result has a card only if that stage still waits for the caller."""
    verdict = form.get("verdict", "").partition(":")[0]
    if verdict not in ("approve", "reject"):
        return Sent(error=Forbidden("From a message one can only approve or reject. Sign in to do anything else."))
    sent = Sent()
    if node_id := personal_messages.open_node(engine, gate_stage):
        about = {"node_id": node_id, "activation_id": gate_stage.activation_id, "stage": str(gate_stage.stage)}
        sent = cards.send(engine, caller, gate_stage.run_id, {**form, **about})
    if sent.done:
        return sent
    found = personal_messages.current_status(engine, caller, gate_stage)
    if isinstance(found, NotAnswerable):
        if found.answer == verdict:  # A second click.
            return Sent(f"You had answered already, so this changed nothing. {found.why}")
        closed = sent.error is None or isinstance(sent.error, GateClosed)
        return Sent(error=GateClosed(found.why) if closed else sent.error)
    return replace(sent, card=sent.card and replace(sent.card, review=found.review))
