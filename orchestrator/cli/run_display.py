"""Runs, gates and events, as people read them in a terminal."""

import json
from collections.abc import Sequence
from typing import Any

import typer

from orchestrator.cli import output
from orchestrator.cli.output import one_line
from orchestrator_client.answers import Answer
from orchestrator_client.durations import in_words
from orchestrator_client.models import AuditEntry, Event, Gate, Run, Step
from orchestrator_client.request_ids import is_request

_VALUE_CHARACTERS = 200
_MOST_NAMES = 10
_AT_THE_DEADLINE = {"auto_approve": "approved", "auto_reject": "rejected", "escalate": "escalated"}
_KIND_WIDTH = len("gate_reassigned")
# The fields of an event that are printed without their name.
_SELF_EXPLAINING = ("prompt", "outcome", "error", "text", "why")


def run(shown: Run, comments: Sequence[Event]) -> None:
    title = typer.style(one_line(shown.workflow_name), bold=True)
    typer.echo(f"{title}: {output.status(_ending(shown))}")
    parent = shown.parent
    _fields(
        {
            "Run": shown.id,
            "Title": shown.title,
            "Workflow": f"{shown.workflow_id}, version {shown.workflow_version}",
            "Child of": parent and parent.node_id and f"{parent.run_id}, step '{parent.node_id}'",
            "Clean-up of": parent and not parent.node_id and parent.run_id,
            "Waits for": "its turn" if shown.status == "pending" and not shown.steps else None,
            "Started": _started(shown),
            "Requested by": shown.requested_by,
            "Ended": shown.finished_at,
            "Replaced by": shown.replaced_by,
            "Error": shown.error,
        }
    )
    if shown.steps:
        _heading("Steps")
        output.table(["step", "status", "took", "about"], map(_step, shown.steps), indent="  ")
    if any(step.truncated for step in shown.steps):
        output.say(
            f"  Some steps are very large. To get them whole: {output.command('run', 'steps', shown.id, '--json')}"
        )
    in_gates = {key for each in shown.pending_gates for key, value in each.context.items() if _has(shown, key, value)}
    if state := {key: value for key, value in shown.state.items() if key not in in_gates}:
        _heading("Output" if shown.status == "success" else "State")
        _values(state, _VALUE_CHARACTERS)
    for each in shown.pending_gates:
        output.say()
        gate(
            shown.id,
            shown.workflow_id,
            each,
            comments=[said for said in comments if said.activation_id == each.activation_id],
        )
    if shown.status == "failed":
        failed_first = parent.run_id if parent and shown.error_code == "parent_failed" else shown.id
        output.say(f"\nTo try again: {output.command('run', 'resume', failed_first)}")


def request(shown: Run, answer: Answer, comments: Sequence[Event]) -> None:
    """Nobody wrote a request as a workflow, so it has no version or steps to show."""
    typer.secho(one_line(f"The request {answer.in_words()}"), bold=True)
    _fields(
        {
            "Request": shown.id,
            "Prompt": not shown.pending_gates and shown.title,
            "Asked": _started(shown),
            "Requested by": shown.requested_by,
            "Ended": shown.finished_at,
            "Replaced by": shown.replaced_by,
            "Error": shown.outcome == "failed" and shown.error,
        }
    )
    if shown.input and not shown.pending_gates:
        _heading("As approved" if answer else "As asked")
        _values(answer.values or shown.input, _VALUE_CHARACTERS)
    for each in shown.pending_gates:
        output.say()
        gate(shown.id, shown.workflow_id, each, comments=comments)


def gate(run_id: str, workflow_id: str, shown: Gate, name: str | None = None, comments: Sequence[Event] = ()) -> None:
    """A reviewer decides from this, so nothing in it is shortened. `name` is for a list of several runs' gates."""
    if is_request(workflow_id):
        where, noun = one_line(name) or "Waiting", "Request"
    else:
        where, noun = f"{f'{one_line(name)},' if name else 'Waiting'} at '{shown.node_id}'", "Run"
    typer.secho(f"{where}: {one_line(shown.prompt)}", bold=True)
    if shown.truncated:
        output.say(f"  This run's gates are too large to show together. To see this one: {output.command('approvals')}")
        return
    _values(shown.context)
    if shown.context:
        output.say()
    human, deadline = shown.type == "human", one_line(shown.deadline_at)
    _fields(
        {
            noun: run_id if name else None,
            "Subject": shown.subject,
            "Was": {key: past[-1] for key, past in shown.earlier_values.items()} or None,
            "Stage": shown.stage_name,
            "Needs": needs(shown) if human else f"a result for the gate '{shown.gate_id}', from a machine",
            "Signed by": ", ".join(vote.actor for vote in shown.votes),
            "Deadline": f"{deadline}, when it is {_AT_THE_DEADLINE[shown.on_timeout]}"
            if shown.on_timeout
            else deadline,
            "Takes input": _form(shown.form),
            "To reject": _form(shown.rejection_form),
            "Outcomes": _outcomes(shown) if human else None,
            "Blocked": shown.unresolved and f"its subject has no {', '.join(shown.unresolved)}",
            "Stalled": "too few users can sign it" if shown.stalled and not shown.unresolved else None,
        }
    )
    for comment in comments:
        cut = "…" if comment.data.get("truncated") else ""
        _fields({"Comment": f"{comment.actor}: {comment.data['text']}{cut}"})
    if human and not shown.unresolved:
        output.say()
        for verb in ("approve", "reject"):
            output.say(f"  {_decision_command(verb, run_id, shown)}")


def needs(shown: Gate) -> str:
    missing = shown.approvals_needed - shown.approvals
    count = f"{missing}{' more' if shown.approvals else ''} approval{'' if missing == 1 else 's'}"
    if shown.eligible is None:
        return f"{count} from any approver"
    names = shown.eligible
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} others"]
    last = " or " if len(shown.eligible) > missing else " and "
    listed = last.join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    who = f"{count} from {listed}" if names else f"{count}, but nobody can sign"
    return f"{who} (escalated)" if shown.escalated else who


def event(shown: Event) -> None:
    parts = [shown.node_id, shown.actor and f"by {shown.actor}", details(shown)]
    kind = typer.style(shown.kind.replace("_", " "), fg=_colour(shown.kind))
    about = "  ".join(one_line(part) for part in parts if part)
    typer.echo(f"{shown.at.astimezone():%H:%M:%S}  {kind}{' ' * (_KIND_WIDTH - len(shown.kind))}  {about}".rstrip())


def details(shown: Event | AuditEntry) -> str:
    """An event's data, without what is empty or goes without saying."""
    data = {name: value for name, value in shown.data.items() if value not in (None, [], {}, "")}
    if "outcome" in data:
        data = {name: value for name, value in data.items() if name not in ("approved", "operation")}
    if data.get("outcome") == "success" and shown.kind == "run_succeeded":
        del data["outcome"]
    if data.get("attempts") == 1 and shown.kind == "step_succeeded":
        del data["attempts"]
    return ", ".join(
        ("" if name in _SELF_EXPLAINING else f"{name}=") + one_line(value, _VALUE_CHARACTERS)
        for name, value in data.items()
    )


def _started(shown: Run) -> str:
    return one_line(shown.created_at) + (f" by {shown.started_by}" if shown.started_by else "")


def _ending(shown: Run) -> str:
    """A run whose rejection an edge handled has the status `success`, which alone would mislead."""
    return (shown.outcome if shown.status == "success" else None) or shown.status


def _decision_command(verb: str, run_id: str, shown: Gate) -> str:
    """It names what was shown, so that it cannot decide a later round or stage."""
    arguments = [verb, run_id, "--activation", shown.activation_id, "--stage", shown.stage]
    if shown.subject or shown.subject_type:
        arguments += ["--subject", json.dumps(shown.subject or {"type": shown.subject_type}), "--reason", "Reviewed"]
    return output.command(*arguments)


def _has(shown: Run, key: str, value: Any) -> bool:
    return key in shown.state and shown.state[key] == value


def _step(step: Step) -> list[Any]:
    took = (step.finished_at - step.started_at).total_seconds() if step.started_at and step.finished_at else 0
    about = [
        step.label if step.label != step.node_id else None,
        step.outcome and f"→ {step.outcome}",
        f"waits for the signal '{signal.name}' with the key '{signal.key}'" if (signal := step.waits_for) else None,
        f"({count:,} child run{'s' * (count > 1)})" if (count := len(step.child_run_ids)) else None,
        f"until {one_line(step.waits_until)}" if step.waits_until else None,
        f"({step.attempts} attempts)" if step.attempts > 1 else None,
        step.error and f"— {one_line(step.error, _VALUE_CHARACTERS)}",
    ]
    return [step.node_id, step.status, _duration(took), " ".join(filter(None, about))]


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms" if seconds >= 0.001 else ""
    return in_words(round(seconds, 1 if seconds < 10 else 0))


def _form(form: dict[str, Any] | None) -> str:
    required = (form or {}).get("required", [])
    return ", ".join(f"{name} (required)" if name in required else name for name in (form or {}).get("properties", {}))


def _outcomes(shown: Gate) -> str | None:
    if len(shown.allowed_outcomes) == len(shown.rejection_outcomes) == 1:
        return None
    return f"approve as {' or '.join(shown.allowed_outcomes)}; reject as {' or '.join(shown.rejection_outcomes)}"


def _colour(kind: str) -> str | None:
    if kind.endswith(("failed", "timed_out", "cancelled")):
        return "red"
    return "green" if kind.endswith("succeeded") else "yellow" if kind.startswith("gate") else None


def _heading(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def _fields(fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if value:
            typer.echo(f"  {typer.style(name.ljust(12), dim=True)}  {one_line(value)}")


def _values(values: dict[str, Any], most: int | None = None) -> None:
    """As JSON, so that "50" differs from 50, and users' text cannot look like our own output."""
    for key, value in values.items():
        text = json.dumps(value, ensure_ascii=False)
        cut = f"{text[:most]}… (--json has it all)" if most and len(text) > most else text
        output.say(f"  {one_line(key)}: {cut}")
