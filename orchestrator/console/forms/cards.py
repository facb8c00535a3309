"""The gate card, which `card.html` draws, and what sending its form does. Any page can carry one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from orchestrator.console.forms import closed_cards, fields, refusals, repeated_cards, typed_values
from orchestrator.console.html import template_filters
from orchestrator.console.html.state_labels import PAST_TENSE
from orchestrator.core.gates.records import Decision, DecisionRecord, Operation
from orchestrator.core.run import activation_id, split_activation_id
from orchestrator.display.facts import words
from orchestrator.engine.commands import decisions, runs
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import edit_preview, reviews
from orchestrator.engine.queries.gates.edit_preview import Edit
from orchestrator.engine.queries.gates.reviews import Review
from orchestrator_client import values
from orchestrator_client.errors import AwaitsApproval, GateClosed, OrchestratorError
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
        return fields.of(self.review.gate.form, self.review.current, "approval", self.review.answered)

    @cached_property
    def rejection_fields(self) -> list[fields.Field]:
        return fields.of(self.review.gate.rejection_form, self.review.current, "rejection", self.review.answered)

    @cached_property
    def json_field(self) -> fields.Field | None:
        """A gate with no form gets one field of JSON, which is filled with its context."""
        gate = self.review.gate
        if gate.form is not None or gate.type == "external":
            return None
        start = gate.context if values.size(gate.context) <= _LONGEST_PREFILLED_JSON else {}
        return fields.Field("input", "input", {"title": "Input, as JSON"}, {}, False, "json", [], start)

    @property
    def confirmation(self) -> str:
        """A digest of the edit's preview. A further change or a new vote alters it, and needs confirming again."""
        return values.digest(asdict(self.edit)) if self.edit else ""


@dataclass(frozen=True)
class Sent:
    """The result of sending a card. With no `done`, nothing happened, and `card` is set if the gate is still open."""

    done: str | None = None
    card: Card | None = None
    error: OrchestratorError | None = None
    # Whether an earlier copy of the same form had done it.
    repeated: bool = False


def send(engine: Engine, caller: Caller, run_id: str, form: Mapping[str, str], *, in_bulk: bool = False) -> Sent:
    """The form names its gate by `node_id`, `activation_id` and `stage`, and the pressed button is its `verdict`."""
    node_id = form.get("node_id", "")
    review = reviews.at_node(engine, caller, run_id, node_id)
    try:
        if review is None:
            raise GateClosed("This request is no longer open.")
        return _act(engine, caller, Card(review, form), in_bulk=in_bulk)
    except AwaitsApproval as held:
        return Sent(f"{held.message}.")
    except OrchestratorError as error:
        # Read again: the refusal may be about something that has only just happened.
        review = reviews.at_node(engine, caller, run_id, node_id)
        if said := repeated_cards.done_before(engine, caller, run_id, form, review):
            return Sent(said, repeated=True)
        if review is None:
            return Sent(error=_closed(engine, caller, run_id, form) if isinstance(error, GateClosed) else error)
        card = Card(review, form)
        if form.get("shown") != review.fingerprint:
            # A tick that confirmed the old request does not confirm this one.
            boxes = {each.name for each in card.approval_fields + card.rejection_fields if each.confirms}
            card = Card(review, {name: text for name, text in form.items() if name not in boxes})
        rejecting = form.get("verdict", "").startswith("reject")
        labelled = fields.by_label(error, card.rejection_fields if rejecting else card.approval_fields)
        return Sent(card=replace(card, error=labelled), error=labelled)


def _closed(engine: Engine, caller: Caller, run_id: str, form: Mapping[str, str]) -> GateClosed:
    number = split_activation_id(form.get("activation_id", ""))[1]
    ending = closed_cards.of_activation(engine, caller, activation_id(run_id, number))
    return GateClosed(f"This request is no longer open. {ending.why if ending else ''}".strip())


def _act(engine: Engine, caller: Caller, card: Card, *, in_bulk: bool) -> Sent:
    review, form = card.review, card.typed
    run_id, activation = review.run_id, form.get("activation_id", "")
    verdict, _, outcome = form.get("verdict", "").partition(":")
    reason = form.get("reason", "").strip()
    if verdict == "comment":
        text, once = form.get("comment", "").strip(), repeated_cards.key(caller, form)
        added = decisions.comment(engine, caller, run_id, text, activation=activation, once=once)
        return Sent("Your comment was added." if added else "Your comment had been added already.", repeated=not added)
    if verdict == "reassign":
        leaver, heir, why = (form.get(name, "").strip() for name in ("leaver", "heir", "why"))
        decisions.reassign(engine, caller, run_id, leaver=leaver, heir=heir, reason=why, activation=activation)
        return Sent(f"The place of {leaver} went to {heir}.")
    current = [review.gate.activation_id, str(review.gate.stage), review.fingerprint]
    if [activation, form.get("stage"), form.get("shown")] != current:
        raise GateClosed("This request changed after your page showed it, so nothing was decided. Read it again first")
    if verdict == "cancel":
        runs.cancel(engine, caller, run_id, reason or None)
        if review.is_request:
            return Sent("You withdrew the request.")
        return Sent(f"You cancelled the run of {review.title or review.workflow_name}.")
    if verdict not in _OPERATIONS:
        raise refusals.no_button()
    decision = replace(
        _decision(card, _OPERATIONS[verdict], outcome, reason), idempotency_key=repeated_cards.key(caller, form)
    )
    preview = Card(review, form, edit=edit_preview.edit(engine, caller, run_id, decision))
    if preview.edit and form.get("confirmed") != preview.confirmation:
        return Sent(card=preview)
    decided, _ = decisions.decide(engine, caller, run_id, decision, in_bulk=in_bulk)
    if decided.idempotent:
        return Sent(repeated_cards.already(decided.record), repeated=True)
    return Sent(_said(review, decided.record, preview.edit))


def _decision(card: Card, operation: Operation, outcome: str, reason: str) -> Decision:
    gate, form = card.review.gate, card.typed
    subject = gate.subject
    if subject is None and gate.subject_type and not gate.unresolved:
        subject = typed_values.json_object("The subject", form.get("subject", ""))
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
    given = typed_values.json_object("The input", card.typed.get("input", ""))
    return {k: value for k, value in given.items() if not values.same(gate.context.get(k, fields.NOTHING), value)}


def _said(review: Review, record: DecisionRecord, edit: Edit | None) -> str:
    """After an edit it names the new values, and never the old."""
    what = f"“{template_filters.gist(edit.prompt if edit else review.gate.prompt, 100) or review.label}”"
    changes = f" ({template_filters.gist(edit.after, 100) or 'emptied'})" if edit else ""
    if record.operation == "reject":
        plain = record.outcome == "rejected"
        return f"You rejected {what}." if plain else f"You answered {what}: {words(record.outcome or '')}."
    if record.lapsed:
        return f"Your changes to {what} are saved{changes}, and it starts again from its first stage."
    done = f"You {PAST_TENSE[record.operation]} {what}"
    done += f", with your changes{changes}." if edit else "."
    return done if record.closed_gate else f"{done} It now waits for further approvals."
