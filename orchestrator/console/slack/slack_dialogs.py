"""The gate card as a Slack dialog, and a submitted dialog as the card's form."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.alerts.channels.slack_blocks import cut, label, paragraph
from orchestrator.alerts.delivery.slack_messages import Button
from orchestrator.console.forms import refusals
from orchestrator.console.forms.cards import Card
from orchestrator.console.forms.fields import Field, box_name
from orchestrator.console.html import template_filters
from orchestrator.display.facts import words
from orchestrator.engine.queries.gates.edit_preview import Edit
from orchestrator_client import values
from orchestrator_client.errors import OrchestratorError, Unavailable
from orchestrator_client.values import JsonObject

# Slack's limits. A dialog holds 100 blocks, and the request takes some of them.
_MOST_FIELDS = 60
_MOST_OPTIONS = 100
_OPTION_CHARACTERS = 150
_INPUT_CHARACTERS = 3_000
_LABEL_CHARACTERS = 2_000
# Slack allows no empty option, and the card's form has one.
_OPTION_PREFIX = "="
_NOTICE = "notice:"
_CHANGES_SHOWN = 10


def text_dialog(text: str) -> JsonObject:
    """A dialog with nothing to submit."""
    return _modal("Orchestrator", [paragraph(text)], close="Close")


def of_card(card: Card, button: Button, description: list[JsonObject]) -> JsonObject:
    review, gate, typed = card.review, card.review.gate, card.typed
    fields = card.approval_fields if button.approving else card.rejection_fields
    outcomes = review.approving_outcomes if button.approving else gate.rejection_outcomes
    choices = [(outcome, words(outcome)) for outcome in outcomes]
    if len(fields) > _MOST_FIELDS or not _options_fit(choices):
        too_large = paragraph("This form is too large for Slack. Decide it in the console.", bold=True)
        return _modal("Orchestrator", [*description, too_large], close="Close")
    if needed := next((each for each in fields if each.takes_files and each.required and not each.text), None):
        needs_file = paragraph(
            f"{cut(needed.label, 200)} needs a file. Attach it and decide in the console.", bold=True
        )
        return _modal("Orchestrator", [*description, needs_file], close="Close")
    blocks = [*description, *(_field(field, typed) for field in fields)]
    if len(gate.allowed_outcomes if button.approving else gate.rejection_outcomes) > 1:
        blocks.append(_input("outcome", "Outcome", _select(choices, typed.get("outcome", outcomes[0]))))
    if gate.subject_type and not gate.subject:
        start = typed.get("subject", template_filters.pretty({"type": gate.subject_type}))
        blocks.append(_input("subject", f"The exact {gate.subject_type} that you decide, as JSON", _text_input(start)))
    blocks.append(_input("reason", "Reason", _text_input(typed.get("reason", "")), optional=not gate.subject_type))
    word = "Approve" if button.approving else "Reject"
    metadata = replace(button, shown=review.fingerprint, confirmed=card.confirmation)
    view = _modal(word, blocks, submit="Approve with changes" if card.edit else word, metadata=metadata.dump())
    if card.edit:
        return _with_blocks(view, _preview(card.edit))
    return with_refusal(view, card.error) if card.error else view


def refusal(error: OrchestratorError) -> str:
    # A database may fail just after it has committed.
    lead = "Your decision may not have been recorded." if isinstance(error, Unavailable) else "Nothing was decided."
    return f"{lead} {template_filters.sentence(refusals.for_people(error.message))}"


def with_refusal(view: JsonObject, error: OrchestratorError) -> JsonObject:
    return with_notice(view, refusal(error), error.code)


def with_notice(view: JsonObject, text: str, code: str) -> JsonObject:
    """Slack keeps what was typed, since the fields keep their ids."""
    return _with_blocks(view, [paragraph(text, bold=True) | {"block_id": _NOTICE + code}])


def read(view: JsonObject) -> dict[str, str]:
    form = {}
    for block_id, actions in view["state"]["values"].items():
        name, _, original_digest = block_id.partition(":")
        entry = actions["entry"]
        chosen = entry.get("selected_option")
        for option in entry.get("selected_options") or ():
            form[box_name(name, values.parse(option["value"].removeprefix(_OPTION_PREFIX)))] = "true"
        form[name] = chosen["value"].removeprefix(_OPTION_PREFIX) if chosen else entry.get("value") or ""
        form |= {f"{name}-was": original_digest} if original_digest else {}
    return form


def _with_blocks(view: JsonObject, blocks: list[JsonObject]) -> JsonObject:
    """Appends blocks next to the submit button. Drops the fields of a view that Slack refuses in an update."""
    kept = {name: view[name] for name in ("type", "title", "submit", "close", "private_metadata")}
    return kept | {
        "blocks": [block for block in view["blocks"] if not block.get("block_id", "").startswith(_NOTICE)] + blocks
    }


def _modal(
    title: str, blocks: list[JsonObject], *, close: str = "Back", submit: str | None = None, metadata: str = ""
) -> JsonObject:
    view = {"type": "modal", "title": label(title, 24), "close": label(close, 24), "blocks": blocks}
    return view | ({"submit": label(submit, 24), "private_metadata": metadata} if submit else {})


def _field(field: Field, typed: Mapping[str, str]) -> JsonObject:
    if field.takes_files:
        return paragraph(f"{cut(field.label, 200)} takes a file. To attach one, decide in the console.")
    text = field.shown(typed)
    options = [("true", "Yes"), ("", "No")] if field.control == "checkbox" else field.options
    if len(text) > _INPUT_CHARACTERS or not _options_fit(options):
        return paragraph(f"{cut(field.label, 200)} is too large for Slack, and stays as it is. See it in the console.")
    element = _select(options, text) if options else _text_input(text, multiline=field.control in ("text", "json"))
    if field.control == "several":
        ticked = [_OPTION_PREFIX + sent for sent in field.ticked(typed)]
        start = [option for option in element["options"] if option["value"] in ticked]
        element = {"type": "multi_static_select", "options": element["options"]}
        element |= {"initial_options": start} if start else {}
    formats = {"json": "As JSON.", "date": "As a date, such as 2030-12-31."}
    hint = " ".join(filter(None, [field.schema.get("description"), formats.get(field.control)]))
    # The id includes a digest of the value, so Slack refills the field if that value changes while the dialog is open.
    block = _input(f"{field.name}:{field.digest}", field.label, element, optional=not field.required)
    return block | ({"hint": label(hint, _LABEL_CHARACTERS)} if hint else {})


def _input(block_id: str, title: str, element: JsonObject, *, optional: bool = False) -> JsonObject:
    named = {"type": "input", "block_id": block_id, "label": label(title, _LABEL_CHARACTERS)}
    return named | {"element": element | {"action_id": "entry"}, "optional": optional}


def _text_input(text: str, *, multiline: bool = True) -> JsonObject:
    start = {"initial_value": text[:_INPUT_CHARACTERS]} if text else {}
    return {"type": "plain_text_input", "multiline": multiline, **start}


def _options_fit(options: list[tuple[str, str]]) -> bool:
    return len(options) <= _MOST_OPTIONS and all(
        len(_OPTION_PREFIX + sent) <= _OPTION_CHARACTERS for sent, _ in options
    )


def _select(options: list[tuple[str, str]], chosen: str) -> JsonObject:
    listed = {sent: {"text": label(shown, 75), "value": _OPTION_PREFIX + sent} for sent, shown in options}
    start = {"initial_option": listed[chosen]} if chosen in listed else {}
    return {"type": "static_select", "options": list(listed.values()), **start}


def _preview(edit: Edit) -> list[JsonObject]:
    def shown(side: JsonObject, key: str) -> str:
        return cut(template_filters.plain(side[key]), 600) if key in side else "not set"

    keys = list(edit.after)
    changes = [
        f"{cut(words(key), 100)}\nWas: {shown(edit.before, key)}\nNow: {shown(edit.after, key)}"
        for key in keys[:_CHANGES_SHOWN]
    ]
    effects = [
        f"Also changed: {cut(values.as_text(keys[_CHANGES_SHOWN:]), 500)}." if len(keys) > _CHANGES_SHOWN else "",
        f"Approvals that will lapse: {', '.join(edit.lapsing)}." if edit.lapsing else "No earlier approval lapses.",
        f"Stages that will have to sign too: {', '.join(edit.added_stages)}." if edit.added_stages else "",
        "It is then approved with the new values." if edit.passes else "The request then starts again.",
    ]
    heading = paragraph("Check your changes. Nothing has been sent yet.", bold=True)
    return [heading, *map(paragraph, changes), paragraph(" ".join(filter(None, effects)))]
