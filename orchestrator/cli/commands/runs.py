"""Commands that start, follow and steer runs."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from orchestrator.cli import options, output, waiting
from orchestrator.cli.options import (
    AsJson,
    Input,
    Limit,
    Reason,
    RunId,
    Wait,
    WorkflowId,
)
from orchestrator.cli.waiting import ExitStatus, Timeout, Waiting
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.request_ids import is_request

if TYPE_CHECKING:
    from orchestrator_client.client import Client
    from orchestrator_client.models import Run

Status = Literal["pending", "running", "paused", "success", "failed", "cancelled"]


def start(
    workflow_id: WorkflowId,
    run_input: Input = None,
    requested_by: Annotated[str | None, typer.Option(help="The name, email or alias of whom it is for.")] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="The same key again starts no second run.")] = None,
    wait: Wait = False,
    exit_status: ExitStatus = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Start a run, and print its id."""
    with waiting.as_asked(wait, exit_status, timeout) as asked:
        if workflow_id.endswith((".yaml", ".yml", ".json")):
            saving = output.command("workflow", "apply", workflow_id)
            raise InvalidRequest(f"A run starts from a saved workflow's id, not from a file. `{saving}` prints the id.")
        client, given = output.client(), options.json_object(run_input, "--input")
        run = client.start(workflow_id, given, requested_by=requested_by, idempotency_key=idempotency_key)
        report(client, run, run.id, asked, as_json)


def list_runs(
    status: Annotated[Status | None, typer.Option(help="Only runs with this status.")] = None,
    workflow: Annotated[str | None, typer.Option(help="Only runs of this workflow.")] = None,
    search: options.Search = None,
    requested_by: options.RequestedBy = None,
    since: options.Since = None,
    until: options.Until = None,
    decided_by: Annotated[str | None, typer.Option(metavar="USER", help="Only runs that this user decided.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="RUN", help="Only this run's children.")] = None,
    children: Annotated[bool, typer.Option("--children", help="List child runs too, as any filter does.")] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from orchestrator.cli import family_display

    wanted = options.list_filter(search, requested_by, since, until)
    narrowed = any([status, workflow, decided_by, parent, *wanted.values()])
    found = output.client().runs(
        status=status,
        workflow_id=workflow,
        decided_by=decided_by,
        parent_id=parent,
        roots_only=not (narrowed or children),
        limit=limit + 1 if limit else None,
        **wanted,
    )
    output.listing(
        output.first(limit, found),
        as_json,
        ["run", "workflow", "status", "started", "about"],
        lambda run: [
            run.id,
            "(request)" if is_request(run.workflow_id) else run.workflow_id,
            run.status,
            run.created_at,
            ": ".join(filter(None, [output.one_line(run.title, 60), family_display.about(run)])),
        ],
        empty="There are no such runs." if narrowed else "There are no runs.",
    )


def show(
    run_id: RunId, wait: Wait = False, exit_status: ExitStatus = False, timeout: Timeout = None, as_json: AsJson = False
) -> None:
    """Show a run: its steps, its state, and what it waits for."""
    with waiting.as_asked(wait, exit_status, timeout) as asked:
        client = output.client()
        report(client, client.get(run_id), None, asked, as_json)


def steps(run_id: RunId, as_json: AsJson = False) -> None:
    """List a run's steps. With --json, each has its whole input and output."""
    output.listing(
        output.client().steps(run_id),
        as_json,
        ["step", "status", "output"],
        lambda step: [step.node_id, step.status, output.one_line(step.output, 100)],
        empty="The run has no steps yet.",
    )


def watch(
    run_id: RunId, as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON.")] = False
) -> None:
    """Follow a run's events until it ends. Exits with status 1 unless it succeeds."""
    from orchestrator.cli import run_display

    client = output.client()
    for event in client.watch(run_id):
        if as_json:
            output.say(event.model_dump_json())
            continue
        run_display.event(event)
        if event.kind in ("gate_opened", "gate_voted"):
            run = client.get(run_id)
            for gate in run.pending_gates:
                # A gate that has been signed since this event is shown after that vote.
                if gate.activation_id == event.activation_id and all(vote.at <= event.at for vote in gate.votes):
                    output.say()
                    run_display.gate(run_id, run.workflow_id, gate)
                    output.say()
    if client.get(run_id).status != "success":
        raise typer.Exit(1)


def cancel(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(help="Why, for the audit trail.")] = None,
    as_json: AsJson = False,
) -> None:
    """Cancel a run, or withdraw a request, for good."""
    run = output.client().cancel(run_id, reason)
    output.answer(run, as_json, f"{'Withdrew' if is_request(run.workflow_id) else 'Cancelled'} {output.named(run)}.")


def resume(
    run_id: RunId, wait: Wait = False, exit_status: ExitStatus = False, timeout: Timeout = None, as_json: AsJson = False
) -> None:
    """Start again whatever a failed run left unfinished."""
    with waiting.as_asked(wait, exit_status, timeout) as asked:
        client = output.client()
        report(client, client.resume(run_id), f"Resumed run {run_id}.", asked, as_json)


def repair(
    run_id: RunId,
    reason: Reason,
    state: Annotated[str | None, typer.Option(help="Keys to lay over the state: JSON, @FILE or -.")] = None,
    node: Annotated[str | None, typer.Option(help="A failed work step that is to count as done.")] = None,
    given: Annotated[str | None, typer.Option("--output", help="That step's output: JSON, @FILE or -.")] = None,
    as_json: AsJson = False,
) -> None:
    """Resume a failed run with corrected state, or with its failed step marked as done."""
    if given is not None and node is None:
        raise InvalidRequest("--output needs --node, to say which step it is the output of")
    produced = None if given is None else options.json_value(given, "--output")
    corrected = options.json_object(state, "--state")
    run = output.client().repair(run_id, reason, state=corrected, node_id=node, output=produced)
    output.answer(run, as_json, f"Repaired run {run.id}; its status is {run.status}")


def erase(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(help="Why. It stays in the audit trail.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove an ended run and its whole family for good, and leave only who decided, which way and when."""
    if not yes:
        if not sys.stdin.isatty():
            raise InvalidRequest("Erasing cannot be undone, and there is no terminal to ask on; add --yes")
        typer.confirm(
            f"Erase run {output.one_line(run_id)}, with any parent and child runs? This cannot be undone",
            abort=True,
            err=True,
        )
    erased = output.client().erase(run_id, reason)
    output.answer(erased, as_json, f"Erased run {run_id}. Decisions still on record: {erased.decisions_kept}")


def report(client: "Client", run: "Run", summary: str | None, asked: Waiting, as_json: bool) -> None:
    """Waits if asked to, and prints the whole run. Without --wait or --json, `summary` is printed instead."""
    run = asked.follow(client, run)
    if asked.wanted or as_json or summary is None:
        _show(client, run, as_json)
    else:
        output.say(summary)
    asked.exit(run)


def _show(client: "Client", run: "Run", as_json: bool) -> None:
    from orchestrator.cli import family_display, run_display

    if as_json:
        output.print_json(run)
        return
    comments = [event for event in client.events(run.id) if event.kind == "gate_commented"] if run.pending_gates else []
    if is_request(run.workflow_id):
        run_display.request(run, client.answer(run.id, wait=False), comments)
    else:
        run_display.run(run, comments)
        family_display.children(client, run)
