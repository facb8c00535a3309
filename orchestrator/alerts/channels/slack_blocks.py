"""Alerts as Slack's blocks. Users' text goes into rich text, which Slack shows as it is and never parses."""

from collections.abc import Sequence
from itertools import groupby

from orchestrator.alerts.channels import slack_webhook
from orchestrator.alerts.wording import Alert
from orchestrator_client.values import JsonObject

_PROMPT_CHARACTERS = 1_500
_LINE_CHARACTERS = 300
_NAME_CHARACTERS = 60
# Slack refuses a message whose blocks come to about 13,000 characters, counting some of their JSON.
_FACT_CHARACTERS = 2_500
_MOST_FACTS = 20


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def label(text: str, length: int) -> JsonObject:
    """Plain text, for the places where Slack accepts no rich text."""
    return {"type": "plain_text", "text": cut(text.strip() or "—", length), "emoji": False}


def paragraph(text: str, *, bold: bool = False) -> JsonObject:
    return _rich([_span(cut(text, _PROMPT_CHARACTERS), bold=bold)])


def describe(alert: Alert, run_url: str) -> list[JsonObject]:
    """Each part has its share of the room, so that no long value crowds out the terms."""
    facts = alert.facts[:_MOST_FACTS]
    room = _cut_length([len(value) for _, value in facts], _FACT_CHARACTERS)
    blocks = [paragraph(cut(alert.title, _LINE_CHARACTERS), bold=True)]
    if alert.text.strip():
        blocks.append(_rich([_span(cut(alert.text, _PROMPT_CHARACTERS))], kind="rich_text_quote"))
    blocks += [paragraph(cut(line, _LINE_CHARACTERS)) for line in alert.news]
    # Runs of one-line values share a block.
    for layout, group in groupby(alert.laid_out[:_MOST_FACTS], lambda fact: fact[2]):
        spans = []
        for name, value, _ in group:
            heading = _span(f"{cut(name, _NAME_CHARACTERS)}: ", bold=True)
            if layout:
                blocks += [_rich([heading]), _rich([_span(cut(value, room))], kind="rich_text_preformatted")]
            else:
                spans += [heading, _span(f"{cut(value, room)}\n")]
        blocks += [_rich(spans)] if spans else []
    if alert.terms:
        blocks.append(paragraph("\n".join(cut(line, _LINE_CHARACTERS) for line in alert.terms)))
    was_cut = alert.is_shortened or any(len(value) > room for _, value in facts)
    if was_cut or facts != alert.facts or len(alert.text) > _PROMPT_CHARACTERS:
        blocks.append(paragraph(alert.shortened_note, bold=True))
    return [*blocks, _rich([{"type": "link", "url": run_url, "text": alert.link_text}])]


def message(alert: Alert, run_url: str) -> JsonObject:
    """The `text` is for notifications."""
    text = slack_webhook.cut(slack_webhook.escape(f"{alert.title}: {alert.text}"), _LINE_CHARACTERS)
    return {"text": text, "blocks": describe(alert, run_url)}


def button(action: str, value: str, *, confirm: str | None = None) -> JsonObject:
    """`action` is `approve` or `reject`. Slack shows the `confirm` question before it sends us the press."""
    word, style = action.capitalize(), "primary" if action == "approve" else "danger"
    made = {"type": "button", "action_id": action, "value": value, "text": label(word, 75), "style": style}
    if confirm is None:
        return made
    question = {"title": label(f"{word}?", 100), "text": label(confirm, 300), "style": style}
    return made | {"confirm": question | {"confirm": label(word, 30), "deny": label("Back", 30)}}


def _cut_length(lengths: Sequence[int], room: int) -> int:
    """The length at which to cut values so that all fit. Room that short values do not use goes to long ones."""
    for index, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - index)):
            return share
        room -= length
    return max(lengths, default=0)


def _span(text: str, *, bold: bool = False) -> JsonObject:
    return {"type": "text", "text": text, **({"style": {"bold": True}} if bold else {})}


def _rich(spans: list[JsonObject], kind: str = "rich_text_section") -> JsonObject:
    return {"type": "rich_text", "elements": [{"type": kind, "elements": spans}]}
