"""Commands at open gates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import options, output, waiting
from orchestrator.cli.commands import runs
from orchestrator.cli.options import (
    Activation,
    AsJson,
    Input,
    Limit,
    Node,
    Outcome,
    Reason,
    RunId,
    Stage,
    Subject,
    Wait,
)
from orchestrator.cli.waiting import ExitStatus, Timeout
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.request_ids import is_request

if TYPE_CHECKING:
    from orchestrator_client.models import Approval, DecidedRun


def approvals(
    mine: Annotated[bool, typer.Option("--mine", help="Only those that you can sign now.")] = False,
    stalled: Annotated[bool, typer.Option("--stalled", help="Only those that too few users can sign.")] = False,
    workflow: Annotated[str | None, typer.Option(help="Only those of this workflow.")] = None,
    search: options.Search = None,
    requested_by: options.RequestedBy = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Show the gates that wait for a person, oldest first, and how to decide each."""
    from orchestrator.cli import run_display

    wanted = options.list_filter(search, requested_by, since, until)
    listed = output.client().approvals(
        mine=mine, stalled=stalled or None, workflow_id=workflow, limit=limit + 1 if limit else None, **wanted
    )
    found = output.first(limit, listed)
    if as_json:
        output.print_json(found)
        return
    count = 0
    for count, approval in enumerate(found, 1):
        if count > 1:
            output.say()
        run_display.gate(approval.run_id, approval.workflow_id, approval.gate, _name(approval))
    if not count and any([workflow, *wanted.values()]):
        output.say("No open gate matches.")
    elif not count:
        nothing = "Nothing is waiting for you." if mine else "Nothing is waiting for approval."
        output.say("No gate is stalled." if stalled else nothing)


def decision(*, approved: bool) -> Callable[..., None]:
    """`approve` and `reject` take the same options."""

    def decide(
        run_id: RunId,
        given: Input = None,
        reason: Annotated[str | None, typer.Option(help="Why. A gate with a subject needs one.")] = None,
        outcome: Outcome = None,
        subject: Subject = None,
        node: Node = None,
        activation: Activation = None,
        stage: Stage = None,
        on_behalf_of: Annotated[str | None, typer.Option(help="As a delegate, whose place you fill.")] = None,
        wait: Wait = False,
        exit_status: ExitStatus = False,
        timeout: Timeout = None,
        as_json: AsJson = False,
    ) -> None:
        with waiting.as_asked(wait, exit_status, timeout) as asked:
            client = output.client()
            run = client.approve(
                run_id,
                options.json_object(given, "--input"),
                approved=approved,
                reason=reason,
                outcome=outcome,
                subject=options.json_object(subject, "--subject"),
                node_id=node,
                activation_id=activation,
                stage=stage,
                on_behalf_of=on_behalf_of,
            )
            runs.report(client, run, _summary(run, approved), asked, as_json)

    return decide


def decide(
    listing: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="What `approvals --json` printed. - reads standard input.", show_default=False
        ),
    ],
    approved: Annotated[
        bool, typer.Option("--approve/--reject", help="The answer to all of them.", show_default=False)
    ],
    reason: Annotated[str | None, typer.Option(help="Why. It is recorded with each.")] = None,
    as_json: AsJson = False,
) -> None:
    """Approve or reject exactly the gates in a saved list. Exits with status 1 if any is refused."""
    from pydantic import TypeAdapter, ValidationError

    from orchestrator_client.models import Approval

    given = options.json_value(listing if listing == "-" else f"@{listing}", "FILE")
    try:
        wanted = TypeAdapter(list[Approval]).validate_python(given)
    except ValidationError:
        raise InvalidRequest(f"FILE must be a list as `{output.command('approvals', '--json')}` prints it") from None
    results = output.client().decide_several(wanted, approved=approved, reason=reason)
    if as_json:
        output.print_json(iter(results))
    else:
        done = "approved" if approved else "rejected"
        said = [each.error.message if each.error else f"{done} before" if each.idempotent else done for each in results]
        rows = [
            [each.run_id, output.one_line(each.title or each.gate.prompt, 60), text]
            for each, text in zip(wanted, said, strict=True)
        ]
        output.table(["run", "request", "result"], rows, empty="The list is empty, so nothing was decided.")
    if not all(each.ok for each in results):
        raise typer.Exit(1)


def comment(
    run_id: RunId,
    text: Annotated[str, typer.Argument(help="What to say.", show_default=False)],
    node: Node = None,
    activation: Activation = None,
    as_json: AsJson = False,
) -> None:
    """Ask or answer a question at an open gate, without deciding it."""
    run = output.client().comment(run_id, text, node_id=node, activation_id=activation)
    output.answer(run, as_json, f"Commented on {output.named(run)}")


def reassign(
    run_id: RunId,
    leaver: Annotated[str, typer.Option("--from", help="Whose place it is.", show_default=False)],
    heir: Annotated[str, typer.Option("--to", help="Who takes it.", show_default=False)],
    reason: Reason,
    node: Node = None,
    activation: Activation = None,
    as_json: AsJson = False,
) -> None:
    """Hand one user's place on an open gate to another."""
    run = output.client().reassign(run_id, leaver, heir, reason, node_id=node, activation_id=activation)
    output.answer(run, as_json, f"Handed the place of {leaver} on {output.named(run)} to {heir}")


def _name(approval: "Approval") -> str:
    """A request's title is its prompt, which is printed anyway."""
    titled = approval.title not in (None, approval.gate.prompt)
    return f"{approval.title} ({approval.workflow_name})" if titled else approval.workflow_name


def _summary(run: "DecidedRun", approved: bool) -> str:
    from orchestrator.cli import run_display
    from orchestrator_client.answers import OUTCOME_WORDS

    done = "approval" if approved else "rejection"
    lines = [f"Your {done} {'was recorded before, so nothing changed' if run.idempotent else 'is recorded'}."]
    if is_request(run.workflow_id):
        waits = [f"needs {run_display.needs(gate)}" for gate in run.pending_gates]
        return f"{lines[0]}\nThe request {waits[0] if waits else OUTCOME_WORDS[run.outcome]}."
    for gate in run.pending_gates:
        needs = run_display.needs(gate) if gate.type == "human" else "a machine's result"
        lines.append(f"'{gate.node_id}' needs {needs}.")
    if run.finished_at:
        lines.append(f"The run has ended: {output.one_line(run.error or run.outcome or run.status)}")
    elif run.status != "paused":
        lines.append(f"The run goes on. To see how it ends: {output.command('run', 'show', run.id, '--wait')}")
    return "\n".join(lines)
