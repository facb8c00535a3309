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
from orchestrator_client.answers import OUTCOME_WORDS
from orchestrator_client.values import Json, JsonObject

PREFIX = "[Orchestrator]"
_PROMPT_CHARACTERS = 4_000
_VALUE_CHARACTERS = 2_000
_MOST_VALUES = 50


_CUT_MARK = "[…]"
# Only our own lines, and never a time that somebody wrote in a comment.
_OUR_TIME = re.compile(r"^(Deadline: |Reminder: this has been waiting since )(\d{4}-\d\d-\d\d \d\d:\d\d) UTC")
_AT_DEADLINE = {"auto_approve": "is approved", "auto_reject": "is rejected", "escalate": "escalates"}


@dataclass(frozen=True)
class Alert:
    """Only `text` and a fact with a layout may span lines, so that no other value can imitate a line of ours."""

    title: str
    # What has happened, and to which run.
    lead: str
    # The prompt, or a failed run's error.
    text: str
    news: tuple[str, ...] = ()
    # The subject and the context, by name. A last one with no name counts those left out.
    facts: tuple[tuple[str, str], ...] = ()
    terms: tuple[str, ...] = ()
    # Its workflow has `visible_to`.
    confidential: bool = False
    # For each fact: its `as` if it spans lines, and else None.
    layouts: tuple[str | None, ...] = ()
    # `run` or `request`.
    noun: str = "run"
    # Mail rules match the subject, and programs a Slack webhook's headline. So there a request is worded as a run.
    run_title: str | None = None
    run_headline: str | None = None

    @property
    def subject(self) -> str:
        return f"{PREFIX} {self.run_title or self.title}"

    @property
    def headline(self) -> str:
        return f"{PREFIX} {self.lead}: {self.text}"

    @property
    def link_text(self) -> str:
        return f"Open the {self.noun}"

    @property
    def shortened_note(self) -> str:
        return f"This is shortened. {self.link_text} to see all of it."

    @property
    def context(self) -> list[str]:
        lines = []
        for name, value, layout in self.laid_out:
            text = "".join(f"\n    | {line}" for line in value.splitlines()) if layout else f" {value}"
            lines.append(f"- {name}:{text}" if name else f"-{text}")
        return [*lines, *([self.shortened_note] if self.is_shortened else [])]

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
    """A rejection has the subject "Run failed" too, since users' mail rules match it."""
    failed = _alert("Run failed", graph, run, "failed", run.error or "")
    if not run.is_request:
        return failed
    text = failed.text if run.outcome == "failed" else run.title or ""
    return replace(
        _alert("Not approved", graph, run, OUTCOME_WORDS[run.outcome], text),
        run_title=failed.title,
        run_headline=_run_headline(graph, run, "failed", run.error or ""),
    )


def request(
    graph: Graph, run: Run, gate: models.Gate, displayed: list[Fact], kind: str = "", event: JsonObject | None = None
) -> Alert:
    """Asks for a decision, and has all that is needed to make it."""
    at_gate = f"is {'paused' if run.status == 'paused' else 'waiting'} at a human gate"
    return replace(
        _alert("Approval needed", graph, run, "is waiting for approval" if run.is_request else at_gate, gate.prompt),
        run_headline=_run_headline(graph, run, at_gate, gate.prompt),
        news=tuple(_news(kind, event or {}, gate)),
        terms=(*_requester(run), *_progress(gate), *_deadline(gate), rejection(graph, run, gate)),
        **_facts(run, gate.subject, displayed),
    )


def timeout(graph: Graph, run: Run, gate: models.Gate, displayed: list[Fact], action: str, *, moved_on: bool) -> Alert:
    done = "approved" if action == "auto_approve" else "rejected"
    what = _stage(gate) if moved_on else "the request" if run.is_request else "the gate"
    return replace(
        _alert("Deadline passed", graph, run, "timed out", gate.prompt, where="at a human gate"),
        news=(f"The deadline passed, so {what} was {done} automatically.",),
        **_facts(run, gate.subject, displayed),
    )


def passed(graph: Graph, run: Run, prompt: str, displayed: list[Fact]) -> Alert:
    return replace(_alert("Approved with changes", graph, run, "was approved", prompt), **_facts(run, None, displayed))


def approved_by(names: list[str]) -> str:
    return f"Approved by {_line(', '.join(names))}. " if names else ""


def stalled(graph: Graph, run: Run, gate: models.Gate, asked: list[str], signers: list[str]) -> Alert:
    """Tells admins that too few can sign, and what they can do about it."""
    stop = "withdraw the request" if run.is_request else "cancel the run"
    missing = gate.approvals_needed - gate.approvals
    able = f"only {_line(', '.join(signers))}" if signers else "nobody"
    news: tuple[str, ...] = (
        f"It needs {missing} more approval{'' if missing == 1 else 's'}, but {able} can sign.",
        f"It asks: {_line(', '.join(asked)) or 'nobody'}.",
        f"Add or enable such a user, give somebody that role or alias, reassign a place, or {stop}.",
    )
    if gate.unresolved:
        news = (*_progress(gate), f"{stop.capitalize()}, or let it time out.")
    title = "Request stalled" if run.is_request else "Gate stalled"
    return replace(_alert(title, graph, run, "has stalled", gate.prompt, where="at a gate"), news=news)


def ending(run: Run, closing: DecisionRecord | None, status: str | None, by: str | None) -> str:
    """How a gate closed. With no closing decision, `status` is its step's, and `by` is who cancelled or edited."""
    user = _line(by) if by and not by.startswith("system:") else None
    if closing is None and status == "cancelled":
        if run.is_request:
            return f"Withdrawn by {user}." if user else "Withdrawn."
        return f"Withdrawn: {user} cancelled the run." if user else "Withdrawn: the run was cancelled or has failed."
    if closing is None and user:
        return f"Superseded: {user} changed the request."
    if closing is None:
        superseded = "Superseded: the request has changed, or the run went back."
        return superseded if status == "superseded" else "This request has closed."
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
    return replace(
        _alert("New comment", graph, run, "has a new comment", gate.prompt, where="at a gate"),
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


def _alert(title: str, graph: Graph, run: Run, what: str, text: str, where: str = "") -> Alert:
    """`where` is left out for a request, whose maker knows of no gate."""
    lead = f"Request {run.id} {what}" if run.is_request else _run_lead(graph, run, f"{what} {where}".rstrip())
    title = f"{title} — {_line(run.title or graph.workflow.name)}"
    return Alert(title, lead, _cut(text, _PROMPT_CHARACTERS), noun=_noun(run))


def _run_headline(graph: Graph, run: Run, what: str, text: str) -> str | None:
    return f"{PREFIX} {_run_lead(graph, run, what)}: {_cut(text, _PROMPT_CHARACTERS)}" if run.is_request else None


def _run_lead(graph: Graph, run: Run, what: str) -> str:
    return f"Run {run.id} of '{_line(graph.workflow.name)}' {what}"


def _noun(run: Run) -> str:
    return "request" if run.is_request else "run"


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


def _facts(run: Run, subject: JsonObject | None, displayed: list[Fact]) -> dict[str, Any]:
    """The fields of an Alert that hold the values."""
    pinned = [Fact(Shown.model_construct(key=f"subject.{key}"), value) for key, value in (subject or {}).items()]
    shown = pinned + displayed
    kept = shown[:_MOST_VALUES]
    named = [(_line(fact.entry.label or fact.entry.key), _fact(fact, _noun(run))) for fact in kept]
    return {
        "facts": (*named, *([("", f"and {len(shown) - len(kept)} more")] if shown != kept else [])),
        "layouts": tuple(fact.kind if as_text.spans_lines(fact) else None for fact in kept),
    }


def _fact(fact: Fact, noun: str) -> str:
    if as_text.spans_lines(fact):
        changed = f"(This was changed. Open the {noun} to see what it was.)\n\n" if fact.earlier else ""
        return _cut(changed + "\n".join(as_text.of(fact).splitlines()), _VALUE_CHARACTERS)
    was = "".join(f" (was {_line(as_text.of(each))})" for each in fact.earlier[-1:])
    return _line(as_text.of(fact)) + was


def _requester(run: Run) -> list[str]:
    if run.requested_by:
        through = f" through {_line(run.started_by)}" if run.started_by not in (None, run.requested_by) else ""
        return [f"Requested by {_line(run.requested_by)}{through}."]
    return [f"{'Asked' if run.is_request else 'Started'} by {_line(run.started_by)}."] if run.started_by else []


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
    return f"ends the {_noun(run)}"


def _stage(gate: models.Gate) -> str:
    return f"stage '{_line(gate.stage_name)}'" if gate.stage_name else f"stage {gate.stage + 1}"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _line(value: Json) -> str:
    return " ".join(_cut(values.as_text(value), _VALUE_CHARACTERS).split())


def _cut(text: str, length: int) -> str:
    shown = hidden_characters.reveal(text[: length + 1])
    return shown if len(shown) <= length else shown[: length - len(_CUT_MARK)] + _CUT_MARK
