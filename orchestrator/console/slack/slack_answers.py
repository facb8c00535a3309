"""Handles Slack's button presses and dialogs. Every function reads the database, so call it on a thread."""

from contextlib import suppress

from orchestrator.alerts.channels import slack_app
from orchestrator.alerts.delivery import personal_messages, slack_messages
from orchestrator.alerts.delivery.personal_messages import NotAnswerable
from orchestrator.alerts.delivery.slack_messages import Button
from orchestrator.console.forms import message_answers
from orchestrator.console.forms.cards import Card, Sent
from orchestrator.console.slack import slack_dialogs
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator_client.errors import OrchestratorError, Unauthenticated, Unavailable
from orchestrator_client.values import JsonObject


def press(engine: Engine, member: str, button: Button) -> str:
    """Decides with no dialog, and returns what to tell the member."""
    try:
        sent = _send(engine, _caller(engine, member), button, {})
    except OrchestratorError as error:
        return slack_dialogs.refusal(error)
    return slack_dialogs.refusal(sent.error) if sent.error else sent.done or ""


def dialog(engine: Engine, member: str, button: Button) -> JsonObject:
    try:
        return _dialog(engine, _caller(engine, member), button, None)
    except OrchestratorError as error:
        return slack_dialogs.text_dialog(error.message)


def submit(engine: Engine, member: str, button: Button, view: JsonObject, typed: dict[str, str]) -> JsonObject:
    """Returns the dialog to show next. After a refusal it still holds what was typed."""
    try:
        caller = _caller(engine, member)
        sent = _send(engine, caller, button, typed)
        if sent.card:
            return _dialog(engine, caller, button, sent.card)
    except OrchestratorError as error:
        sent = Sent(error=error)
    if sent.error:
        return slack_dialogs.with_refusal(view, sent.error)
    return slack_dialogs.text_dialog(sent.done or "")


def _caller(engine: Engine, member: str) -> Caller:
    with suppress(Unauthenticated):
        caller = access.acting_as(engine, f"{member}@slack", f"slack:{member}")
        if member in slack_app.members_of(caller.user):
            return caller
    raise Unauthenticated(f"No enabled user has the alias {member}@slack. Ask an admin to add it to yours.")


def _send(engine: Engine, caller: Caller, button: Button, typed: dict[str, str]) -> Sent:
    verdict = f"{'approve' if button.approving else 'reject'}:{typed.get('outcome', '')}"
    form = typed | {"verdict": verdict, "shown": button.shown, "confirmed": button.confirmed}
    sent = message_answers.send(engine, caller, button.gate_stage, form)
    with suppress(Unavailable):  # The decision is already stored, and only the messages stay out of date.
        slack_messages.queue_updates(engine, button.gate_stage)
    return sent


def _dialog(engine: Engine, caller: Caller, button: Button, card: Card | None) -> JsonObject:
    found = personal_messages.current_status(engine, caller, button.gate_stage)
    if isinstance(found, NotAnswerable):
        return slack_dialogs.text_dialog(found.why)
    description = slack_messages.describe(engine, found, [])["blocks"]
    return slack_dialogs.of_card(card or Card(found.review), button, description)
