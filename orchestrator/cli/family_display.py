"""A run's children, as people read them in a terminal."""

from contextlib import suppress

import typer

from orchestrator.cli import output, run_display
from orchestrator_client.answers import OUTCOME_WORDS
from orchestrator_client.client import Client
from orchestrator_client.errors import Forbidden
from orchestrator_client.models import Run, RunSummary
from orchestrator_client.request_ids import is_request

_MOST_LISTED = 10
_MOST_GATES = 3


def children(client: Client, parent: Run) -> None:
    """Lists the newest children, and then shows the first few gates at which descendants wait."""
    with suppress(Forbidden):  # A key may be able to start runs, but not to list them.
        found = list(client.runs(parent_id=parent.id, limit=_MOST_LISTED + 1))
        if not found:
            return
        typer.secho("\nChild runs", bold=True)
        output.table(["run", "of step", "status", "about"], map(_row, reversed(found[:_MOST_LISTED])), indent="  ")
        if found[_MOST_LISTED:]:
            output.say(f"  To list them all: {output.command('run', 'list', '--parent', parent.id)}")
        _open_gates(client, parent.id, _MOST_GATES)


def about(run: RunSummary) -> str:
    """What a run in a list waits for, or how it ended if its status does not say."""
    if is_request(run.workflow_id) and run.outcome != "failed":
        return OUTCOME_WORDS[run.outcome]
    if run.pending_gates:
        return f"waiting at {', '.join(gate.node_id for gate in run.pending_gates)}"
    if run.status == "paused":
        return "waiting for its child runs"
    if run.status == "success" and run.outcome not in (None, "success"):
        return f"its outcome is {run.outcome}"
    return output.one_line(run.error, 100)


def _row(child: RunSummary) -> list[str]:
    return [child.id, (child.parent and child.parent.node_id) or "(clean-up)", child.status, about(child)]


def _open_gates(client: Client, parent_id: str, most: int) -> int:
    """Returns how many it showed."""
    shown = 0
    for child in client.runs(parent_id=parent_id, status="paused", limit=most):
        for gate in child.pending_gates[: most - shown]:
            output.say()
            run_display.gate(child.id, child.workflow_id, gate, child.workflow_name)
            shown += 1
        if not child.pending_gates and shown < most:
            shown += _open_gates(client, child.id, most - shown)
    return shown
