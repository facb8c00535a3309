"""`orchestrator ask`. The client package does the work, and has the same command."""

from typing import Annotated

import typer


def ask(
    prompt: Annotated[str | None, typer.Argument(help="What to ask.")] = None,
    values: Annotated[str | None, typer.Option(metavar="JSON", help="What is being approved, as an object.")] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="Uploads the file at PATH as the value NAME. May be repeated."),
    ] = None,
    approver: Annotated[list[str] | None, typer.Option(help="role:NAME or user:NAME. May be repeated.")] = None,
    editable: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A value that the reviewer may change.")
    ] = None,
    deadline: Annotated[str | None, typer.Option(help="How long until silence counts as no, such as 2h.")] = None,
    workflow: Annotated[
        str | None, typer.Option(metavar="ID", help="A saved workflow that gives the prompt and the policy.")
    ] = None,
    replaces: Annotated[
        str | None, typer.Option(help="Withdraws your waiting requests that have the same text.")
    ] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Running again with this key joins the same request.")
    ] = None,
    receipt: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the decision's signed receipt to this file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
) -> None:
    """Ask for approval and wait. Exits with 0 only if it is approved."""
    from orchestrator_client.asking import command

    flags = command.Flags(
        prompt, values, approver, editable, deadline, workflow, replaces, idempotency_key, as_json, file, receipt
    )
    raise typer.Exit(command.run(flags))
