"""Commands of the control protocol."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from orchestrator.cli import options, output
from orchestrator.cli.options import (
    Activation,
    AsJson,
    Input,
    Node,
    Outcome,
    RunId,
    Stage,
    Subject,
)
from orchestrator_client.errors import AmbiguousGate, GateClosed, InvalidRequest, NotFound, NotPaused

if TYPE_CHECKING:
    from orchestrator_client.values import JsonObject

Socket = Annotated[Path | None, typer.Option(help="The server's control socket, in place of its HTTP address.")]

_RESULTS = {"completed": "The gate is passed.", "rejected": "The gate is rejected.", "gated": "The gate needs more."}


def gate(
    run_id: RunId,
    operation: Annotated[Literal["satisfy", "reject", "waive"], typer.Argument(show_default=False)],
    actor: Annotated[str, typer.Option(help="Who decided: a name, email or alias.", show_default=False)],
    reason: Annotated[str, typer.Option(help="Why.", show_default=False)],
    evidence: Annotated[list[str] | None, typer.Option(help="An id to cite, such as a ticket's. Repeatable.")] = None,
    subject: Subject = None,
    outcome: Outcome = None,
    given: Input = None,
    node: Node = None,
    activation: Activation = None,
    stage: Stage = None,
    socket: Socket = None,
    as_json: AsJson = False,
) -> None:
    """Record a decision in a named person's name, or waive a gate."""
    from orchestrator.bridge.control_client import ControlClient
    from orchestrator_client import values

    command: dict[str, Any] = {"op": "gate", "operation": operation, "actor": actor, "reason": reason, "source": "cli"}
    command |= {"subject": options.json_object(subject, "--subject"), "input": options.json_object(given, "--input")}
    command |= {"outcome": outcome, "stage": stage}
    control = ControlClient(socket)
    seen = control.call("workflow.inspect", workflow_id=run_id, pending_gates=True)
    command |= _target(seen, operation, node, activation)
    command["evidence_ids"] = evidence or [f"ev_{values.digest(command)}"]
    result = control.call("workflow.command", workflow_id=run_id, command=command)
    if as_json:
        output.print_json(result)
    else:
        done = "That was recorded before, so nothing changed." if result.get("idempotent") else "Recorded."
        output.say(done if result["activation_status"] == "canceled" else f"{done} {_RESULTS[result['status']]}")


def _target(seen: "JsonObject", operation: str, node: str | None, activation: str | None) -> "JsonObject":
    """The gate's activation, node and gate id, which the protocol requires. The user must state the subject."""
    open_gates = seen["pending_gates"]
    if activation is not None:
        named = [*open_gates, *seen["activations"]]
        found = next((each for each in named if each["activation_id"] == activation), None)
        if found is None:
            raise NotFound(f"The run has no activation '{activation}'; `orchestrator run show` lists its open gates")
    elif node is not None:
        found = next((each for each in open_gates if each["node_id"] == node), None)
        if found is None:
            raise GateClosed(f"No gate '{node}' is open; `orchestrator run show` lists those that are")
    else:
        human = [each for each in open_gates if each["type"] == "human"]
        candidates = human if human and operation != "waive" else open_gates
        if not candidates:
            raise NotPaused(f"The run is {seen['instance']['status']}, and has no open gate")
        if len(candidates) > 1:
            names = ", ".join(each["node_id"] for each in candidates[:10])
            raise AmbiguousGate(f"{len(candidates)} gates are open ({names}); choose one with --node or --activation")
        (found,) = candidates
    node_id = node or found["node_id"]
    return {"activation_id": found["activation_id"], "node_id": node_id, "gate_id": found.get("gate_id", node_id)}


def bridge(
    webhook_url: Annotated[
        str, typer.Option(envvar="ORCHESTRATOR_BRIDGE_WEBHOOK_URL", help="Where questions are posted.")
    ],
    decision_dir: Annotated[Path, typer.Option(help="Where answers are written.", show_default=False)],
    socket: Socket = None,
    url: Annotated[str | None, typer.Option(help="The API's base address, used with ORCHESTRATOR_API_KEY.")] = None,
    workflow_id: Annotated[str | None, typer.Option(metavar="RUN", help="Serve this run only, until it ends.")] = None,
) -> None:
    """Post open human gates to a webhook, and record the answers that come back as files."""
    import logging

    from orchestrator.bridge.control_client import ControlClient
    from orchestrator.bridge.questions import Bridge
    from orchestrator.cli.processes import logs

    if bool(socket) == bool(url):
        raise InvalidRequest("Say where the server is with one of --socket PATH and --url URL")
    if workflow_id is not None and not workflow_id.strip():
        raise InvalidRequest("--workflow-id is empty. Give a run's id, or leave the option out to serve every run.")
    logs.configure()
    logging.getLogger("orchestrator.bridge").setLevel(logging.INFO)
    serving = Bridge(ControlClient(socket, url), webhook_url, decision_dir, workflow_id)
    output.say(f"The bridge is running, and reads answers from {decision_dir}")
    serving.run()
