"""The list of workflows, a workflow's page, and starting a run from it."""

import secrets

from fastapi import Response

from orchestrator.console import graph_layout, rendering, routing
from orchestrator.console.forms import fields
from orchestrator.console.routing import Visit
from orchestrator.definition.explain.gate_wording import describe_gate
from orchestrator.engine.commands import runs, workflows
from orchestrator.engine.queries import page_details
from orchestrator.engine.queries.page_details import WorkflowPortrait
from orchestrator_client import values
from orchestrator_client.errors import Conflict, InvalidRequest, OrchestratorError

router = routing.router("/workflows")


@router.get("")
def workflow_list(visit: Visit, cursor: str | None = None) -> Response:
    return visit.render("workflows.html", page=workflows.listed(visit.engine, visit.caller, cursor=cursor))


@router.get("/{workflow_id}")
def workflow_page(visit: Visit, workflow_id: str, version: int | None = None) -> Response:
    return _page(visit, page_details.of_workflow(visit.engine, visit.caller, workflow_id, version))


@router.post("/{workflow_id}")
def start_run(visit: Visit, workflow_id: str) -> Response:
    portrait = page_details.of_workflow(visit.engine, visit.caller, workflow_id)
    try:
        if visit.text("version") != str(portrait.workflow.version):
            raise Conflict("A newer version was saved after your page showed the workflow. Look it over, then start it")
        input = fields.read(_fields(portrait), visit.form)
        further = fields.parse_object("The input", visit.text("input"))
        if twice := input.keys() & further.keys():
            raise InvalidRequest(f"'{min(twice)}' is given both in its field and as JSON; keep one")
        input |= further
        requested_by, once = visit.text("requested_by"), visit.text("once")
        # A double click starts one run.
        key = values.digest([once, input, requested_by]) if once else None
        started = runs.start(
            visit.engine, visit.caller, workflow_id, input, requested_by=requested_by, idempotency_key=key
        )
    except OrchestratorError as error:
        return _page(visit, portrait, fields.by_label(error, _fields(portrait)))
    return visit.redirect(f"{rendering.ROOT}/runs/{started.run_id}")


def _fields(portrait: WorkflowPortrait) -> list[fields.Field]:
    workflow = portrait.graph.workflow
    return fields.of(workflow.input_schema, workflow.defaults, "input")


def _page(visit: Visit, portrait: WorkflowPortrait, error: OrchestratorError | None = None) -> Response:
    graph = portrait.graph
    return visit.render(
        "workflow.html",
        error,
        portrait=portrait,
        workflow=portrait.workflow,
        drawing=graph_layout.of(graph),
        policies={node_id: describe_gate(policy) for node_id, policy in graph.policies.items()},
        fields=_fields(portrait),
        once=secrets.token_hex(16),
    )
