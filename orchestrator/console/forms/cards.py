"""The gate card, which `card.html` draws, and what sending its form does. Any page can carry one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from orchestrator.alerts.delivery import personal_messages
from orchestrator.console import template_filters
from orchestrator.console.forms import fields
from orchestrator.core.gates.records import Decision, DecisionRecord, Operation
from orchestrator.core.run import split_activation_id
from orchestrator.engine.commands import decisions, runs
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import edit_preview, reviews
from orchestrator.engine.queries.edit_preview import Edit
from orchestrator.engine.queries.reviews import Review
from orchestrator_client import values
from orchestrator_client.errors import GateClosed, InvalidRequest, OrchestratorError
from orchestrator_client.values import JsonObject

_OPERATIONS: dict[str, Operation] = {"approve": "approve", "reject": "reject", "waive": "waive"}
_LONGEST_PREFILLED_JSON = 20_000


@dataclass(frozen=True)
class Card:
    review: Review
    typed: Mapping[str, str] = field(default_factory=dict)
    error: OrchestratorError | None = None
    # What the typed values would change, for the reviewer to confirm.
    edit: Edit | None = None

    @cached_property
    def approval_fields(self) -> list[fields.Field]:
        return fields.of(self.review.gate.form, self.review.current, "approval")

    @cached_property
    def rejection_fields(self) -> list[fields.Field]:
        return fields.of(self.review.gate.rejection_form, self.review.current, "rejection")

    @cached_property
    def json_field(self) -> fields.Field | None:
        """Stands in for a form, and starts as the context."""
        gate = self.review.gate
        if gate.form is not None or gate.type == "external":
            return None
        start = gate.context if values.size(gate.context) <= _LONGEST_PREFILLED_JSON else {}
        return fields.Field("input", "input", {"title": "Input, as JSON"}, {}, False, "json", [], start)

    @property
    def confirmation(self) -> str:
        """Names this very preview, so that a further change or a new vote calls for another."""
        return values.digest(asdict(self.edit)) if self.edit else ""


@dataclass(frozen=True)
class Sent:
    """Either `done` says what happened, or nothing did: then `card` is to be shown, if its gate is still open."""

    done: str | None = None
    card: Card | None = None
    error: OrchestratorError | None = None


def send(engine: Engine, caller: Caller, run_id: str, form: Mapping[str, str]) -> Sent:
    """The form names its gate by `node_id`, `activation_id` and `stage`, and the pressed button is its `verdict`."""
    node_id = form.get("node_id", "")
    review = reviews.at_node(engine, caller, run_id, node_id)
    try:
        if review is None:
            ending = personal_messages.ending(engine, run_id, split_activation_id(form.get("activation_id", ""))[1])
            raise GateClosed(f"This request is no longer open. {ending}")
        return _act(engine, caller, Card(review, form))
    except OrchestratorError as error:
        # Read again: the refusal may be about something that has only just happened.
        review = reviews.at_node(engine, caller, run_id, node_id)
        if review is None:
            return Sent(error=error)
        card = Card(review, form)
        rejecting = form.get("verdict", "").startswith("reject")
        labelled = fields.by_label(error, card.rejection_fields if rejecting else card.approval_fields)
        return Sent(card=replace(card, error=labelled), error=labelled)


def _act(engine: Engine, caller: Caller, card: Card) -> Sent:
    review, form = card.review, card.typed
    run_id, activation = review.run_id, form.get("activation_id", "")
    verdict, _, outcome = form.get("verdict", "").partition(":")
    reason = form.get("reason", "").strip()
    if verdict == "comment":
        decisions.comment(engine, caller, run_id, form.get("comment", "").strip(), activation=activation)
        return Sent("Your comment was added.")
    if verdict == "reassign":
        leaver, heir, why = (form.get(name, "").strip() for name in ("leaver", "heir", "why"))
        decisions.reassign(engine, caller, run_id, leaver=leaver, heir=heir, reason=why, activation=activation)
        return Sent(f"The place of {leaver} went to {heir}.")
    as_it_is = [review.gate.activation_id, str(review.gate.stage), review.fingerprint]
    if [activation, form.get("stage"), form.get("shown")] != as_it_is:
        raise GateClosed("This request changed after your page showed it, so nothing was decided. Read it again first")
    if verdict == "cancel":
        runs.cancel(engine, caller, run_id, reason or None)
        return Sent(f"You cancelled the run of {review.workflow_name}.")
    if verdict not in _OPERATIONS:
        raise InvalidRequest("The form did not say what to do; press one of its buttons")
    decision = _decision(card, _OPERATIONS[verdict], outcome, reason)
    preview = Card(review, form, edit=edit_preview.edit(engine, caller, run_id, decision))
    if preview.edit and form.get("confirmed") != preview.confirmation:
        return Sent(card=preview)
    decided, _ = decisions.decide(engine, caller, run_id, decision)
    return Sent(_said(review, decided.record, edited=preview.edit is not None))


def _decision(card: Card, operation: Operation, outcome: str, reason: str) -> Decision:
    gate, form = card.review.gate, card.typed
    subject = gate.subject
    if subject is None and gate.subject_type and not gate.unresolved:
        subject = fields.parse_object("The subject", form.get("subject", ""))
    return Decision(
        operation,
        activation_id=gate.activation_id,
        stage=gate.stage,
        outcome=outcome or None,
        input=_input(card, rejecting=operation == "reject"),
        subject=subject,
        reason=reason or None,
        on_behalf_of=form.get("on_behalf_of") or None,
    )


def _input(card: Card, *, rejecting: bool) -> JsonObject:
    gate = card.review.gate
    if rejecting and gate.rejection_form is not None:
        return fields.read(card.rejection_fields, card.typed)
    if card.json_field is None:
        return {} if rejecting else fields.read(card.approval_fields, card.typed)
    given = fields.parse_object("The input", card.typed.get("input", ""))
    return {k: value for k, value in given.items() if not values.same(gate.context.get(k, fields.NOTHING), value)}


def _said(review: Review, record: DecisionRecord, *, edited: bool) -> str:
    what = f"“{template_filters.gist(review.gate.prompt, 100) or review.label}”"
    if record.operation == "reject":
        plain = record.outcome == "rejected"
        return (
            f"You rejected {what}."
            if plain
            else f"You answered {what}: {template_filters.words(record.outcome or '')}."
        )
    if record.closed_gate:
        changes = ", with your changes" if edited else ""
        return f"You {'waived' if record.operation == 'waive' else 'approved'} {what}{changes}."
    if record.lapsed:
        return f"Your changes to {what} are saved, and it starts again from its first stage."
    return f"You approved {what}. It now waits for further approvals."
