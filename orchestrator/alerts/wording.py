"""What alerts say. All of it is plain text, which each channel lays out and escapes in its own way."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Run
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.show import Shown
from orchestrator.display import as_text, hidden_characters
from orchestrator.display.facts import Fact
from orchestrator_client import models, values
from orchestrator_client.values import Json, JsonObject

PREFIX = "[Orchestrator]"
PROMPT_CHARACTERS = 4_000
VALUE_CHARACTERS = 2_000
MOST_VALUES = 50

SHORTENED = "This is shortened. Open the run to see all of it."

_CUT_MARK = "[…]"
# Only our own lines, and never a time that somebody wrote in a comment.
_OUR_TIME = re.compile(r"^(Deadline: |Reminder: this has been waiting since )(\d{4}-\d\d-\d\d \d\d:\d\d) UTC")
_AT_DEADLINE = {"auto_approve": "is approved", "auto_reject": "is rejected", "escalate": "escalates"}


@dataclass(frozen=True)
class Alert:
    title: str
    lead: str
    text: str
    """May span lines. Below, all but a fact with a layout are single lines, so no value can imitate a line of ours."""
    news: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    """The subject and the context, by name. A last one with no name counts those left out."""
    terms: tuple[str, ...] = ()
    confidential: bool = False
    """Its workflow has `visible_to`."""
    layouts: tuple[str | None, ...] = ()
    """For each fact that spans lines, its `as`."""

    @property
    def subject(self) -> str:
        return f"{PREFIX} {self.title}"

    @property
    def headline(self) -> str:
        return f"{PREFIX} {self.lead}: {self.text}"

    @property
    def context(self) -> list[str]:
        lines = []
        for name, value, layout in self.laid_out:
            text = "".join(f"\n    | {line}" for line in value.splitlines()) if layout else f" {value}"
            lines.append(f"- {name}:{text}" if name else f"-{text}")
        return [*lines, *([SHORTENED] if self.is_shortened else [])]

    @property
    def laid_out(self) -> list[tuple[str, str, str | None]]:
        layouts = dict(enumerate(self.layouts))
        return [(name, value, layouts.get(index)) for index, (name, value) in enumerate(self.facts)]

    @property
    def is_shortened(self) -> bool:
        return any(_CUT_MARK in text for text in [self.text, *(value for _, value in self.facts)])


@dataclass(frozen=True)
class Links:
    run: str
    decision: str | None = None
    """Lets whoever holds it decide in the recipient's name."""


def failure(graph: Graph, run: Run) -> Alert:
    """A rejection has this subject too, since users' mail rules match it. The error says that it was one."""
    return Alert(_title("Run failed", graph, run), *_headline(graph, run, "failed", run.error or ""))


def request(
    graph: Graph, run: Run, gate: models.Gate, displayed: list[Fact], kind: str = "", event: JsonObject | None = None
) -> Alert:
    """Asks for a decision, and has all that is needed to make it."""
    status = "is paused" if run.status == "paused" else "is waiting"
    return Alert(
        _title("Approval needed", graph, run),
        *_headline(graph, run, f"{status} at a human gate", gate.prompt),
        news=tuple(_news(kind, event or {}, gate)),
        **_facts(gate.subject, displayed),
        terms=(*_requester(run), *_progress(gate), *_deadline(gate), rejection(graph, run, gate)),
    )


def timeout(graph: Graph, run: Run, gate: models.Gate, displayed: list[Fact], action: str, *, moved_on: bool) -> Alert:
    done = "approved" if action == "auto_approve" else "rejected"
    return Alert(
        _title("Deadline passed", graph, run),
        *_headline(graph, run, "timed out at a human gate", gate.prompt),
        news=(f"The deadline passed, so {_stage(gate) if moved_on else 'the gate'} was {done} automatically.",),
        **_facts(gate.subject, displayed),
    )


def passed(graph: Graph, run: Run, prompt: str, displayed: list[Fact]) -> Alert:
    title, headline = _title("Approved with changes", graph, run), _headline(graph, run, "was approved", prompt)
    return Alert(title, *headline, **_facts(None, displayed))


def approved_by(names: list[str]) -> str:
    return f"Approved by {_line(', '.join(names))}. " if names else ""


def stalled(graph: Graph, run: Run, gate: models.Gate, asked: list[str], signers: list[str]) -> Alert:
    """Tells admins that too few can sign, and what they can do about it."""
    missing = gate.approvals_needed - gate.approvals
    able = f"only {_line(', '.join(signers))}" if signers else "nobody"
    news: tuple[str, ...] = (
        f"It needs {missing} more approval{'' if missing == 1 else 's'}, but {able} can sign.",
        f"It asks: {_line(', '.join(asked)) or 'nobody'}.",
        "Add or enable such a user, give somebody that role or alias, reassign a seat, or cancel the run.",
    )
    if gate.unresolved:
        news = (*_progress(gate), "Cancel the run, or let it time out.")
    return Alert(
        _title("Gate stalled", graph, run), *_headline(graph, run, "has stalled at a gate", gate.prompt), news=news
    )


def ending(closing: DecisionRecord | None, status: str | None, by: str | None = None) -> str:
    """How a gate closed: by that decision, or else with that status of its step, which `by` brought about."""
    if closing is None and by and not by.startswith("system:"):
        what = "Withdrawn: {} cancelled the run." if status == "cancelled" else "Superseded: {} changed the request."
        return what.format(_line(by))
    if closing is None:
        return {
            "superseded": "Superseded: the request has changed, or the run went back.",
            "cancelled": "Withdrawn: the run was cancelled or has failed.",
        }.get(status or "", "This request has closed.")
    done = {"passed": "Approved", "waived": "Waived"}.get(closing.status, "Rejected")
    done += " with changes" if closing.edited_keys else ""
    who = "automatically at the deadline" if closing.operation == "timeout" else f"by {_line(closing.actor)}"
    return f"{done} {who}, {_time(datetime.fromtimestamp(closing.at, UTC))}."


def rejection(graph: Graph, run: Run, gate: models.Gate) -> str:
    """What saying no would do."""
    effects = {outcome: _effect(graph, run, gate.node_id, outcome) for outcome in gate.rejection_outcomes}
    distinct = set(effects.values())
    parts = distinct if len(distinct) == 1 else [f"as '{outcome}' {effect}" for outcome, effect in effects.items()]
    return f"A rejection {_line('; '.join(parts))}."


def comment(graph: Graph, run: Run, gate: models.Gate, event: JsonObject) -> Alert:
    return Alert(
        _title("New comment", graph, run),
        *_headline(graph, run, "has a new comment at a gate", gate.prompt),
        news=(f"Comment by {_line(event['actor'])}: {_line(event['data']['text'])}",),
    )


def in_zone(alert: Alert, zone: str) -> Alert:
    """An alert is worded once, in UTC, and each recipient then gets its times in their own zone."""

    place = zone.rpartition("/")[2].replace("_", " ")

    def local(found: re.Match[str]) -> str:
        moment = datetime.fromisoformat(found[2]).replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
        return f"{found[1]}{moment:%a} {moment.day} {moment:%b %Y, %H:%M} ({place} time)"

    if zone == "UTC":
        return alert
    news, terms = (tuple(_OUR_TIME.sub(local, line) for line in lines) for lines in (alert.news, alert.terms))
    return replace(alert, news=news, terms=terms)


def _title(what: str, graph: Graph, run: Run) -> str:
    return f"{what} — {_line(run.title or graph.workflow.name)}"


def _headline(graph: Graph, run: Run, what: str, text: str) -> tuple[str, str]:
    return f"Run {run.id} of '{_line(graph.workflow.name)}' {what}", _cut(text, PROMPT_CHARACTERS)


def _news(kind: str, event: JsonObject, gate: models.Gate) -> list[str]:
    match kind:
        case "gate_reminded":
            return [f"Reminder: this has been waiting since {_time(gate.opened_at)}."]
        case "gate_escalated":
            return ["Escalated: it still lacks approvals, and any fallback approvers may now sign."]
        case "gate_timed_out":
            return ["The deadline has passed, and it is still waiting."]
        case "stage_opened":
            return [f"It has moved on to {_stage(gate)}."]
        case "gate_reassigned":
            leaver, reason = _line(event["data"]["from"]), _line(event["data"]["reason"])
            return [f"The place of {leaver} was handed to you by {_line(event['actor'])}: {reason}"]
    return []


def _facts(subject: JsonObject | None, displayed: list[Fact]) -> dict[str, Any]:
    """The fields of an Alert that hold the values."""
    pinned = [Fact(Shown.model_construct(key=f"subject.{key}"), value) for key, value in (subject or {}).items()]
    shown = pinned + displayed
    kept = shown[:MOST_VALUES]
    named = [(_line(fact.entry.label or fact.entry.key), _fact(fact)) for fact in kept]
    return {
        "facts": (*named, *([("", f"and {len(shown) - len(kept)} more")] if shown != kept else [])),
        "layouts": tuple(fact.kind if as_text.spans_lines(fact) else None for fact in kept),
    }


def _fact(fact: Fact) -> str:
    if as_text.spans_lines(fact):
        changed = "(This was changed. Open the run to see what it was.)\n\n" if fact.earlier else ""
        return _cut(changed + "\n".join(as_text.of(fact).splitlines()), VALUE_CHARACTERS)
    was = "".join(f" (was {_line(as_text.of(each))})" for each in fact.earlier[-1:])
    return _line(as_text.of(fact)) + was


def _requester(run: Run) -> list[str]:
    if run.requested_by:
        through = f" through {_line(run.started_by)}" if run.started_by not in (None, run.requested_by) else ""
        return [f"Requested by {_line(run.requested_by)}{through}."]
    return [f"Started by {_line(run.started_by)}."] if run.started_by else []


def _progress(gate: models.Gate) -> list[str]:
    if gate.unresolved:
        return [f"It cannot be decided, as its subject has no {_line(', '.join(gate.unresolved))}."]
    where = f" at {_stage(gate)}" if gate.stage or gate.stage_name else ""
    count = f"Approvals{where}: {gate.approvals} of {gate.approvals_needed}."
    return [count] if where or gate.approvals_needed > 1 else []


def _deadline(gate: models.Gate) -> list[str]:
    if gate.deadline_at is None:
        return []
    then = f", when it {_AT_DEADLINE[gate.on_timeout]} automatically" if gate.on_timeout else ", which has passed"
    return [f"Deadline: {_time(gate.deadline_at)}{then}."]


def _effect(graph: Graph, run: Run, node_id: str, outcome: str) -> str:
    if loop := graph.loops.get((node_id, outcome)):
        if run.loops.get(node_id, {}).get(outcome, 0) < (loop.max_loops or 0):
            return f"sends the run back to '{_line(graph.label(loop.target))}'"
        outcome = "exhausted"
    labels = [f"'{graph.label(edge.target)}'" for edge in graph.outputs[node_id] if edge.outcome == outcome]
    if labels:
        return f"leads to {_line(', '.join(labels))}"
    return "ends the request" if run.prompt else "ends the run"


def _stage(gate: models.Gate) -> str:
    return f"stage '{_line(gate.stage_name)}'" if gate.stage_name else f"stage {gate.stage + 1}"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _line(value: Json) -> str:
    return " ".join(_cut(values.as_text(value), VALUE_CHARACTERS).split())


def _cut(text: str, length: int) -> str:
    shown = hidden_characters.reveal(text[: length + 1])
    return shown if len(shown) <= length else shown[: length - len(_CUT_MARK)] + _CUT_MARK
