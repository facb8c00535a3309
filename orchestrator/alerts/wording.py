"""What alerts say. All of it is plain text, which each channel lays out and escapes in its own way."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Run
from orchestrator.definition.model.graph import Graph
from orchestrator_client import models, values
from orchestrator_client.values import Json, JsonObject

PREFIX = "[Orchestrator]"
PROMPT_CHARACTERS = 4_000
VALUE_CHARACTERS = 2_000
MOST_VALUES = 50

# Control characters, and the text-direction marks that can make one address look like another.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069]")
_LONGEST_SPELT_OUT = 10 * VALUE_CHARACTERS
_NEEDS_NO_QUOTES = re.compile(r'([^,:()"]|:(?=\S))+')
_AT_DEADLINE = {"auto_approve": "is approved", "auto_reject": "is rejected", "escalate": "escalates"}


@dataclass(frozen=True)
class Alert:
    title: str
    lead: str
    text: str
    """May span lines. Each item of the fields below is a single line, so a user's value cannot imitate one of ours."""
    news: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    """The subject and the context, by name. A last one with no name counts those left out."""
    terms: tuple[str, ...] = ()
    confidential: bool = False
    """Its workflow has `visible_to`."""

    @property
    def subject(self) -> str:
        return f"{PREFIX} {self.title}"

    @property
    def headline(self) -> str:
        return f"{PREFIX} {self.lead}: {self.text}"

    @property
    def context(self) -> list[str]:
        return [f"- {name}: {value}" if name else f"- {value}" for name, value in self.facts]


@dataclass(frozen=True)
class Links:
    run: str
    decision: str | None = None
    """Lets whoever holds it decide in the recipient's name."""


def failure(graph: Graph, run: Run) -> Alert:
    return Alert(_title("Run failed", graph), *_headline(graph, run, "failed", run.error or ""))


def request(graph: Graph, run: Run, gate: models.Gate, kind: str = "", event: JsonObject | None = None) -> Alert:
    """Asks for a decision, and has all that is needed to make it."""
    status = "is paused" if run.status == "paused" else "is waiting"
    return Alert(
        _title("Approval needed", graph),
        *_headline(graph, run, f"{status} at a human gate", gate.prompt),
        news=tuple(_news(kind, event or {}, gate)),
        facts=_facts(gate),
        terms=(*_requester(run), *_progress(gate), *_deadline(gate), rejection(graph, run, gate)),
    )


def timeout(graph: Graph, run: Run, gate: models.Gate, action: str, *, moved_on: bool) -> Alert:
    done = "approved" if action == "auto_approve" else "rejected"
    return Alert(
        _title("Deadline passed", graph),
        *_headline(graph, run, "timed out at a human gate", gate.prompt),
        news=(f"The deadline passed, so {_stage(gate) if moved_on else 'the gate'} was {done} automatically.",),
        facts=_facts(gate),
    )


def ending(closing: DecisionRecord | None, status: str | None) -> str:
    """How a gate closed: by that decision, or else with that status of its step."""
    if closing is None:
        return {
            "superseded": "Superseded: the request has changed, or the run went back.",
            "cancelled": "Withdrawn: the run was cancelled or has failed.",
        }.get(status or "", "This request has closed.")
    done = {"passed": "Approved", "waived": "Waived"}.get(closing.status, "Rejected")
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
        _title("New comment", graph),
        *_headline(graph, run, "has a new comment at a gate", gate.prompt),
        news=(f"Comment by {_line(event['actor'])}: {_line(event['data']['text'])}",),
    )


def _title(what: str, graph: Graph) -> str:
    return f"{what} — {_line(graph.workflow.name)}"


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


def _facts(gate: models.Gate) -> tuple[tuple[str, str], ...]:
    shown = [(f"subject.{key}", value) for key, value in (gate.subject or {}).items()] + list(gate.context.items())
    facts = [(_line(key), _line(_readable(value))) for key, value in shown[:MOST_VALUES]]
    return (*facts, *([("", f"and {len(shown) - MOST_VALUES} more")] if len(shown) > MOST_VALUES else []))


def _readable(value: Json) -> str:
    """Objects and lists without JSON's braces and quotes, unless they are far too long to be shown anyway."""
    text = values.as_text(value)
    return _spelt_out(value) if value and isinstance(value, dict | list) and len(text) <= _LONGEST_SPELT_OUT else text


def _spelt_out(value: JsonObject | list[Json]) -> str:
    def part(each: Json) -> str:
        if each and isinstance(each, dict | list):
            return f"({_spelt_out(each)})"
        # Text keeps its quotes where it could be mistaken for another key or item.
        return each if isinstance(each, str) and _NEEDS_NO_QUOTES.fullmatch(each) else values.dumps(each)

    if isinstance(value, dict):
        return ", ".join(f"{part(key)}: {part(each)}" for key, each in value.items())
    return ", ".join(map(part, value))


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
    return f"leads to {_line(', '.join(labels))}" if labels else "fails the run"


def _stage(gate: models.Gate) -> str:
    return f"stage '{_line(gate.stage_name)}'" if gate.stage_name else f"stage {gate.stage + 1}"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _line(value: Json) -> str:
    return " ".join(_cut(values.as_text(value), VALUE_CHARACTERS).split())


def _cut(text: str, length: int) -> str:
    return _INVISIBLE.sub("\ufffd", text if len(text) <= length else text[: length - 1] + "…")
