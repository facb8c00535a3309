"""Commands for a workflow's author. None needs a server."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.options import Files, Input
from orchestrator_client.errors import InvalidWorkflow

File = Annotated[Path, typer.Argument(help="A workflow in YAML or JSON.", show_default=False)]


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
            _say(f"warning: {warning}", err=True)
        _say(f"{file}: the workflow '{checked.workflow.id}' is valid")
    if refusals:
        raise InvalidWorkflow("\n".join(refusals))


def explain(file: File, run_input: Input = None) -> None:
    """Say who would have to sign, in which order, and what happens when nobody answers."""
    from orchestrator.definition.explain.run_explanation import explain
    from orchestrator.definition.reading.files import check_file

    given = {} if run_input is None else options.json_value(run_input, "--input")
    _say(explain(check_file(file).graph, given))


def graph(file: File) -> None:
    """Print a workflow as a Mermaid flowchart."""
    from orchestrator.definition.explain.diagram import mermaid
    from orchestrator.definition.reading.files import check_file

    _say(mermaid(check_file(file).graph))


def schema() -> None:
    """Print the JSON Schema of workflow files, for completion in editors."""
    from orchestrator.definition.document import json_schema

    typer.echo(json.dumps(json_schema(), indent=2))


def _say(text: str, *, err: bool = False) -> None:
    """A file's text cannot send the terminal a command."""
    typer.echo(re.sub(r"[\0-\t\x0b-\x1f\x7f-\x9f]", "\ufffd", text), err=err)
