"""Commands that plan a workflow's change, and follow a change that needs a second person."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.options import AsJson, File

if TYPE_CHECKING:
    from orchestrator_client.changes import Plan

change = typer.Typer(help="Follow changes that need a second person's approval.", no_args_is_help=True)

RequestId = Annotated[str, typer.Argument(help="The id of the change's request.", show_default=False)]
_MOST_RUNS_PRINTED = 20
_STATUSES = {
    "waiting": "is waiting for approval",
    "applied": "has been made",
    "declined": "was not approved",
    "failed": "was approved, but not made",
}


def plan(
    file: File,
    runs: Annotated[int, typer.Option(min=0, max=1000, help="How many recent runs to replay.")] = 200,
    fail_if_weaker: Annotated[
        bool, typer.Option("--fail-if-weaker", help="Exit with 1 if the change may weaken the policy.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say what saving a file would change in who must sign. Nothing is saved or executed."""
    from orchestrator.definition.reading.files import check_file, load

    check_file(file)  # Its faults name their lines, which the server's cannot.
    found = output.client().plan_workflow(load(file), runs=runs)
    if as_json:
        output.print_json(found)
    else:
        _print_plan(found)
    if fail_if_weaker and found.weaker:
        raise typer.Exit(1)


def _print_plan(found: "Plan") -> None:
    saved = f"version {found.version} of '{found.workflow_id}'" if found.version else "what is saved"
    lines = [f"Compared with {saved}:" if found.changes else f"Nothing that bears on signing differs from {saved}."]
    lines += [f"  {text}" for text in found.changes]
    if replayed := len(found.runs) + found.unchanged + found.unknown:
        counts = f"{len(found.runs)} would differ, {found.unchanged} unchanged, {found.unknown} unknown"
        lines += ["", f"Recent runs: {replayed} replayed, {counts}."]
    for run in found.runs[:_MOST_RUNS_PRINTED]:
        lines.append(f"  {run.run_id}")
        lines += [
            f"    {side}: {'; '.join(needs) or 'nobody'}"
            for side, needs in [("before", run.before), ("after", run.after)]
        ]
    if found.runs[_MOST_RUNS_PRINTED:]:
        lines.append(f"  And {len(found.runs) - _MOST_RUNS_PRINTED} more, which --json lists.")
    verdict = "Weaker: something may pass" if found.weaker else "Not weaker: nothing can pass"
    for line in [*lines, "", f"{verdict} with fewer or other signatures."]:
        indent = line[: len(line) - len(line.lstrip(" "))]
        output.say(indent + output.one_line(line))


@change.command()
def show(run_id: RequestId, as_json: AsJson = False) -> None:
    """Say whether a change has been made."""
    found = output.client().change(run_id)
    sentence = f"The change ({found.kind}, by {found.author}) {_STATUSES[found.status]}."
    sentence += f" {found.error}." if found.error else ""
    sentence += f" Its author collects the key with `{output.command('change', 'key', run_id)}`." * found.key_waiting
    output.answer(found, as_json, sentence)


@change.command()
def key(run_id: RequestId, as_json: AsJson = False) -> None:
    """Print the token of an approved key that you asked for. It is shown this once."""
    created = output.client().collect_key(run_id)
    output.answer(created, as_json, created.token)
