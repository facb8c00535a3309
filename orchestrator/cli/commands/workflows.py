"""Commands that save and read a server's workflows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.options import (
    AsJson,
    Files,
    WorkflowId,
)
from orchestrator_client.errors import AwaitsApproval, InvalidWorkflow

if TYPE_CHECKING:
    from orchestrator_client.models import SavedWorkflow


def apply(files: Files, as_json: AsJson = False) -> None:
    """Save workflow files on the server. If any has a fault, none is saved."""
    from orchestrator.definition.reading.files import check_file, load

    checked, refusals = [], []
    for file in files:
        try:
            checked.append(check_file(file))
        except InvalidWorkflow as error:
            refusals.append(error.message)
    if refusals:
        raise InvalidWorkflow("\n".join(refusals))
    client = output.client()
    held = []
    for file, each in zip(files, checked, strict=True):
        try:
            saved = client.save_workflow(load(file))
        except AwaitsApproval as error:
            held.append(f"{file}: {error.message}")
            continue
        if as_json:
            output.print_json(saved)
        else:
            report_saved(file, saved, each.warnings)
    if held:
        raise AwaitsApproval("\n".join(held))


def list_workflows(as_json: AsJson = False) -> None:
    """List the server's workflows."""
    output.listing(
        output.client().workflows(),
        as_json,
        ["workflow", "version", "name", "description"],
        lambda each: [each.id, each.version, each.name, each.description],
        empty=f"There are no workflows. Save one with `{output.command('workflow', 'apply', 'FILE')}`.",
    )


def export(
    workflow_id: WorkflowId,
    version: Annotated[int | None, typer.Option(min=1, help="Default: the newest.")] = None,
    for_bridge: Annotated[
        bool, typer.Option("--bridge-template", help="Print its gates, as the JSON that bridges load.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a workflow as YAML that `apply` takes."""
    document = output.client().workflow(workflow_id, version).definition
    if for_bridge:
        from orchestrator.definition.bridge_template import bridge_template

        output.print_json(bridge_template(document))
    elif as_json:
        output.print_json(document)
    else:
        from orchestrator.definition.reading.files import to_yaml

        typer.echo(to_yaml(document), nl=False)  # YAML has its own escapes for control characters.


def report_saved(file: Path, saved: "SavedWorkflow", located_warnings: list[str]) -> None:
    """The server repeats the file's warnings without their lines, and adds those about its users."""
    further = [each for each in saved.warnings if not any(located.endswith(each) for located in located_warnings)]
    for warning in [*located_warnings, *(f"{file}: {each}" for each in further)]:
        output.say(f"warning: {warning}", err=True)
    result = "saved as" if saved.created else "is unchanged at"
    output.say(f"{file}: '{saved.id}' {result} version {saved.version}")
