"""Commands for absences."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from orchestrator.cli import options, output
from orchestrator.cli.options import AsJson

delegation = typer.Typer(help="Let somebody sign in your place while you are away.", no_args_is_help=True)


@delegation.command("add")
def add_delegation(
    delegate: Annotated[str, typer.Argument(help="Who stands in.", show_default=False)],
    until: Annotated[str, typer.Option(help="When you are back: a local date or time, or a length such as 5d.")],
    since: Annotated[str | None, typer.Option("--from", help="When it starts. Default: now.")] = None,
    user: Annotated[str | None, typer.Option(help="Who is away, if not you. Needs an admin.")] = None,
    as_json: AsJson = False,
) -> None:
    """Name a delegate for a span of time."""
    now = datetime.now(UTC)
    start = options.future(since, "--from", now) if since else None
    end = options.future(until, "--until", start or now)
    added = output.client().add_delegation(delegate, end, starts_at=start, user=user)
    span = f"from {output.one_line(added.starts_at)} until {output.one_line(added.ends_at)}"
    output.answer(added, as_json, f"{added.delegate} stands in for {added.user} {span} ({added.id})")


@delegation.command("list")
def list_delegations(
    user: Annotated[str | None, typer.Option(help="Only those that this user gave or got.")] = None,
    as_json: AsJson = False,
) -> None:
    """List delegations in force or to come: yours, or for an admin everybody's."""
    output.listing(
        output.client().delegations(user),
        as_json,
        ["delegation", "user", "delegate", "from", "until"],
        lambda each: [each.id, each.user, each.delegate, each.starts_at, each.ends_at],
        empty="There are no delegations.",
    )


@delegation.command("end")
def end_delegation(
    delegation_id: Annotated[str, typer.Argument(metavar="DELEGATION", help="Its id, from `delegation list`.")],
) -> None:
    """End a delegation now. Votes that were cast under it stand."""
    output.client().end_delegation(delegation_id)
    output.say(f"Ended {delegation_id}")
