"""The list of workflows, a workflow's page, comparing its versions, and starting a run."""

from fastapi import Response

from orchestrator.console import routing
from orchestrator.console.forms import fields, typed_values
from orchestrator.console.html import graph_layout, rendering
from orchestrator.console.routing import Visit
from orchestrator.definition.explain.child_runs import describe_signers
from orchestrator.display import versions
from orchestrator.engine.commands import runs, workflows
from orchestrator.engine.queries import plans, suggestions
from orchestrator.engine.queries.runs import page_details
from orchestrator.engine.queries.runs.page_details import WorkflowDetails
from orchestrator_client import values
from orchestrator_client.errors import Conflict, OrchestratorError

router = routing.router("/workflows")


@router.get("")
def workflow_list(visit: Visit, cursor: str | None = None) -> Response:
    return visit.render("workflows/workflows.html", page=workflows.listed(visit.engine, visit.caller, cursor=cursor))


@router.get("/{workflow_id}")
def workflow_page(visit: Visit, workflow_id: str, version: int | None = None) -> Response:
    return _page(visit, page_details.of_workflow(visit.engine, visit.caller, workflow_id, version))


@router.get("/{workflow_id}/document.json")
def download_document(visit: Visit, workflow_id: str, version: int | None = None) -> Response:
    workflow = workflows.get(visit.engine, visit.caller, workflow_id, version)
    headers = rendering.download(f"{workflow.id}-{workflow.version}.json")
    return Response(values.dumps(workflow.definition), headers=headers, media_type="application/json")


@router.get("/{workflow_id}/compare")
def compare_versions(visit: Visit, workflow_id: str, version: int | None = None, base: int | None = None) -> Response:
    """By default the newest version, with the one before it."""
    new = page_details.of_workflow(visit.engine, visit.caller, workflow_id, version)
    base = max(1, new.workflow.version - 1) if base is None else base
    old = page_details.of_workflow(visit.engine, visit.caller, workflow_id, base)
    # A plan reads runs and child workflows that may be hidden from others.
    may_plan = visit.caller.has("manage") and base != new.workflow.version
    return visit.render(
        "workflows/compare.html",
        plan=plans.between_versions(visit.engine, visit.caller, workflow_id, base, new.workflow.version)
        if may_plan
        else None,
        old=old,
        new=new,
        policies=versions.of_policies(old.graph, new.graph),
        document=versions.of_documents(old.workflow.definition, new.workflow.definition),
    )


@router.post("/{workflow_id}")
def start_run(visit: Visit, workflow_id: str) -> Response:
    details = page_details.of_workflow(visit.engine, visit.caller, workflow_id)
    try:
        if visit.text("version") != str(details.workflow.version):
            raise Conflict("A newer version was saved after your page showed the workflow. Look it over, then start it")
        typed = fields.read(_fields(details), visit.form)
        input = fields.merged(typed, typed_values.json_object("The input", visit.text("input")))
        requested_by, once = visit.text("requested_by"), visit.text("once")
        # A double click starts one run.
        key = values.digest([once, input, requested_by]) if once else None
        started = runs.start(
            visit.engine, visit.caller, workflow_id, input, requested_by=requested_by, idempotency_key=key
        )
    except OrchestratorError as error:
        return _page(visit, details, fields.by_label(error, _fields(details)))
    return visit.redirect(
        f"{rendering.ROOT}/runs/{started.run_id}",
        None if started.created else "That was done already. This is the run that it started.",
    )


def _fields(details: WorkflowDetails) -> list[fields.Field]:
    workflow = details.graph.workflow
    return fields.of(workflow.input_schema, workflow.defaults, "input")


def _page(visit: Visit, details: WorkflowDetails, error: OrchestratorError | None = None) -> Response:
    graph = details.graph
    return visit.render(
        "workflows/workflow.html",
        error,
        details=details,
        workflow=details.workflow,
        drawing=graph_layout.of(graph),
        signers=list(describe_signers(graph)),
        fields=_fields(details),
        user_names=suggestions.user_names(visit.engine, visit.caller) if visit.caller.has("run") else [],
    )
