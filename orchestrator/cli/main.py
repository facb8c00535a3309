"""The `orchestrator` program. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.commands import (
    asking,
    audit,
    authoring,
    changes,
    control,
    delegations,
    gates,
    operations,
    proof,
    runs,
    schedules,
    signals,
    users,
    workflows,
)
from orchestrator_client.errors import InvalidWorkflow, OrchestratorError, SetupError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
run = typer.Typer(help="Start, follow and steer runs.", no_args_is_help=True)
workflow = typer.Typer(help="Check, save and read workflows.", no_args_is_help=True)
trail = typer.Typer()
db = typer.Typer(help="Look after a fleet's database.", no_args_is_help=True)


def _add(group: typer.Typer, *commands: Callable[..., None], panel: str | None = None) -> None:
    for command in commands:
        group.command(rich_help_panel=panel)(command)


_add(workflow, authoring.check, authoring.explain, authoring.graph, authoring.schema, workflows.apply, workflows.export)
_add(workflow, authoring.times)
_add(workflow, changes.plan)
workflow.command("list")(workflows.list_workflows)
app.add_typer(workflow, name="workflow")

_add(run, runs.start, runs.show, runs.steps, runs.watch, runs.cancel, runs.resume, runs.repair, runs.erase)
_add(run, proof.receipts)
run.command("list")(runs.list_runs)
app.add_typer(run, name="run")
app.add_typer(signals.signal, name="signal")
app.add_typer(schedules.schedule, name="schedule")

_add(app, operations.dev, operations.serve, operations.worker, operations.beat, panel="Processes")
_add(app, operations.triggers, operations.flower, control.bridge, panel="Processes")

_add(app, asking.ask, gates.approvals, panel="Gates")
app.command("approve", help="Approve an open gate.", rich_help_panel="Gates")(gates.decision(approved=True))
app.command("reject", help="Reject an open gate.", rich_help_panel="Gates")(gates.decision(approved=False))
_add(app, gates.decide, gates.comment, gates.reassign, control.gate, panel="Gates")

app.command(cls=proof.CheckingCommand, rich_help_panel="Gates")(proof.verify)

trail.callback(invoke_without_command=True)(audit.audit)
trail.command("verify", cls=proof.CheckingCommand)(proof.verify_trail)
_add(trail, proof.checkpoint, proof.export)
trail.command("keys")(proof.public_keys)
app.add_typer(trail, name="audit", rich_help_panel="Operations")
_add(app, audit.decisions, audit.insights, operations.doctor, panel="Operations")
_add(db, operations.upgrade)
app.add_typer(db, name="db", rich_help_panel="Operations")

app.add_typer(users.user, name="user", rich_help_panel="People")
app.add_typer(users.key, name="key", rich_help_panel="People")
app.add_typer(changes.change, name="change", rich_help_panel="People")
app.add_typer(delegations.delegation, name="delegation", rich_help_panel="People")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("gated-orchestrator"))
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release's number.")
    ] = False,
) -> None:
    """Approval workflows on Celery."""


def main() -> None:
    # Imports make many objects that never die. By default, searching them for cycles takes a sixth of a server's start.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # Python would search them all again as it exits.
    try:
        app()
    except OrchestratorError as error:
        # Scripts tell refusals apart by the code. Faults in files and settings are for people alone.
        code = "" if isinstance(error, SetupError | InvalidWorkflow) else f" [{error.code}]"
        output.say(f"{error.message}{code}", err=True)
        sys.exit(1)
