"""Commands that list, pause and unpause a server's schedules."""

from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.options import AsJson, WorkflowId

schedule = typer.Typer(help="See and pause the schedules that start runs.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The schedule's name.")]


@schedule.command("list")
def list_schedules(
    workflow: Annotated[str | None, typer.Option(help="Only this workflow's.")] = None, as_json: AsJson = False
) -> None:
    """List the schedules, each with its next time."""
    output.listing(
        output.client().schedules(workflow),
        as_json,
        ["workflow", "schedule", "when", "next", "last run", "error"],
        lambda each: [
            each.workflow_id,
            each.name,
            each.timing,
            "paused" if each.paused else each.next_at,
            each.last_run_id,
            each.error,
        ],
        empty="There are no schedules. A workflow file lists its own under `schedules`.",
    )


@schedule.command("pause")
def pause_schedule(workflow_id: WorkflowId, name: Name = "default", as_json: AsJson = False) -> None:
    """Start no further runs until the schedule is unpaused."""
    paused = output.client().pause_schedule(workflow_id, name)
    output.answer(paused, as_json, f"The schedule '{name}' of '{workflow_id}' is paused")


@schedule.command("unpause")
def unpause_schedule(workflow_id: WorkflowId, name: Name = "default", as_json: AsJson = False) -> None:
    """Let the schedule start runs again, from its next time on."""
    found = output.client().unpause_schedule(workflow_id, name)
    sentence = f"The schedule '{name}' of '{workflow_id}' is next due at {output.one_line(found.next_at)}"
    output.answer(found, as_json, sentence)
