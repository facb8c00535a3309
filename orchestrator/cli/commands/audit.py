"""Commands for auditors."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import options, output
from orchestrator.cli.options import (
    AsJson,
    Limit,
    Since,
    Until,
)
from orchestrator_client.errors import InvalidRequest

if TYPE_CHECKING:
    from orchestrator_client.methods.records import DecisionFilter
    from orchestrator_client.models import DecisionRecord

# A table is held whole to line up its columns.
_ROWS_IN_A_TABLE = 1_000


def audit(
    context: typer.Context,
    since: Since = None,
    until: Until = None,
    limit: Limit = 0,
    as_json: AsJson = False,
) -> None:
    """Print who did what, oldest first: runs' events, and changes to workflows, users and keys."""
    from orchestrator.cli import run_display

    if context.invoked_subcommand:
        if since or until or limit or as_json:
            raise InvalidRequest(f"`audit {context.invoked_subcommand}` takes none of the options of `audit` itself")
        return
    start, end = options.past(since, "--since"), options.past(until, "--until")
    output.listing(
        output.client().audit(since=start, until=end, limit=limit or None),
        as_json,
        ["time", "event", "actor", "key", "run", "node", "details"],
        lambda each: [
            each.at,
            each.kind,
            each.actor,
            each.credential,
            each.run_id,
            each.node_id,
            run_display.details(each),
        ],
        empty="Nothing was recorded in that time.",
    )


def decisions(
    workflow: Annotated[str | None, typer.Option(help="Only this workflow's.")] = None,
    actor: Annotated[str | None, typer.Option(help="Only this person's: a name, email or alias.")] = None,
    since: Since = None,
    until: Until = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_json: AsJson = False,
) -> None:
    """List who decided what, oldest first."""
    if as_csv and as_json:
        raise InvalidRequest("Choose one of --csv and --json")
    start, end = options.past(since, "--since"), options.past(until, "--until")
    wanted: DecisionFilter = {"workflow_id": workflow, "actor": actor, "since": start, "until": end}
    if as_csv:
        _print_csv(wanted)
    elif as_json:
        output.print_json(output.client().decisions(**wanted))
    else:
        found = list(output.client().decisions(limit=_ROWS_IN_A_TABLE + 1, **wanted))
        headers = ["at", "run", "gate", "stage", "by", "decision", "reason"]
        output.table(headers, map(_decision_row, found[:_ROWS_IN_A_TABLE]), empty="There are no such decisions.")
        if len(found) > _ROWS_IN_A_TABLE:
            output.say(f"These are the first {_ROWS_IN_A_TABLE:,}. Use --since, or --csv or --json for all.", err=True)


def insights(
    workflow: Annotated[str | None, typer.Option(help="Only this workflow's.")] = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show where requests wait: how many each gate and each user has open, and how long they take."""
    from orchestrator_client.durations import roughly

    start, end = options.past(since, "--since"), options.past(until, "--until")
    found = output.client().insights(workflow_id=workflow, since=start, until=end)
    if as_json:
        output.print_json(found)
        return

    def took(*times: float | None) -> list[str]:
        return ["-" if seconds is None else roughly(seconds) for seconds in times]

    counts = ["open", "opened", "approved", "rejected", "timed_out"]
    gates = (
        [each.workflow_id, each.node_id, *map(dict(each).get, counts), *took(each.median_seconds, each.p90_seconds)]
        for each in found.gates
    )
    output.table(["workflow", "gate", *counts, "median", "p90"], gates, empty="No gate opened in that time.")
    if found.people:
        output.say()
        people = ([each.name, each.waiting, each.decided, *took(each.median_seconds)] for each in found.people)
        output.table(["user", "waiting", "decided", "median"], people)
    if found.truncated:
        output.say("Some are left out. Use --workflow or --since to bring them in.", err=True)


def _print_csv(wanted: "DecisionFilter") -> None:
    with output.client().stream("/api/decisions", {**wanted, "format": "csv"}) as response:
        if sys.stdout.isatty():
            for line in response.iter_lines():
                output.say(line)
        else:
            sys.stdout.buffer.writelines(response.iter_bytes())


def _decision_row(decision: "DecisionRecord") -> list[Any]:
    by = (decision.person or decision.actor) + (f" for {decision.on_behalf_of}" if decision.on_behalf_of else "")
    what = f"{decision.operation}: {decision.outcome or decision.status}" + (" (lapsed)" if decision.lapsed else "")
    reason = "(erased)" if decision.erased else decision.reason
    return [decision.at, decision.run_id, decision.node_id, decision.stage, by, what, reason]
