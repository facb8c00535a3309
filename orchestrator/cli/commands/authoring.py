"""Commands for a workflow's author. None needs a server."""

import heapq
import json
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated

import typer

from orchestrator.cli import options, output
from orchestrator.cli.options import File, Files, Input
from orchestrator_client.errors import InvalidRequest, InvalidWorkflow


def check(files: Files) -> None:
    """Check workflow files, and name every fault with its line."""
    from orchestrator.definition.reading.files import check_file

    refusals = []
    for file in files:
        try:
            checked = check_file(file)
        except InvalidWorkflow as error:
            refusals.append(error.message)
            continue
        for warning in checked.warnings:
            output.say(f"warning: {warning}", err=True)
        output.say(f"{file}: the workflow '{checked.workflow.id}' is valid")
    if refusals:
        raise InvalidWorkflow("\n".join(refusals))


def explain(file: File, run_input: Input = None) -> None:
    """Say who would have to sign, in which order, and what happens when nobody answers."""
    from orchestrator.definition.explain.run_explanation import explain
    from orchestrator.definition.reading.files import check_file

    given = {} if run_input is None else options.json_value(run_input, "--input")
    output.say(explain(check_file(file).graph, given))


def graph(file: File) -> None:
    """Print a workflow as a Mermaid flowchart."""
    from orchestrator.definition.explain.diagram import mermaid
    from orchestrator.definition.reading.files import check_file

    output.say(mermaid(check_file(file).graph))


def times(
    file: File,
    after: Annotated[
        str | None, typer.Option(metavar="TIME", help="A date or time, local unless it has a zone. Default: now.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many times to print.")] = 5,
    schedule: Annotated[str | None, typer.Option(metavar="NAME", help="Only this schedule's.")] = None,
) -> None:
    """Print the next times at which a workflow's schedules are due, in UTC."""
    from orchestrator.definition.reading.files import check_file
    from orchestrator_client.language.times import as_text

    schedules, now = check_file(file).graph.schedules, datetime.now(UTC).replace(microsecond=0)
    if not schedules:
        raise InvalidRequest(f"{file} has no `schedules`")
    if schedule is not None and schedule not in schedules:
        raise InvalidRequest(f"{file} has no schedule '{schedule}'; choose from: {', '.join(schedules)}")
    start = (now if after is None else options.future(after, "--after", now)).timestamp()
    chosen = [each for name, each in schedules.items() if schedule in (None, name)]
    try:
        for moment in islice(heapq.merge(*(each.times_after(start) for each in chosen)), count):
            output.say(as_text(moment))
    except (ValueError, OverflowError):
        raise InvalidRequest("Times before the year 2 or after 9998 cannot be worked out") from None


def schema() -> None:
    """Print the JSON Schema of workflow files, for completion in editors."""
    from orchestrator.definition.document import json_schema

    typer.echo(json.dumps(json_schema(), indent=2))
