"""A run's page, and the commands on a whole run."""

from collections import Counter
from typing import Annotated

from fastapi import Query, Response

from orchestrator.console import routing
from orchestrator.console.forms import fields, refusals, repairs, send_once
from orchestrator.console.forms.cards import Card
from orchestrator.console.forms.send_once import Done
from orchestrator.console.html import graph_layout, rendering, state_labels, template_filters
from orchestrator.console.routing import Visit
from orchestrator.definition.model.graph import Graph
from orchestrator.engine.commands import erasing, runs
from orchestrator.engine.identity import access
from orchestrator.engine.queries.gates import reviews
from orchestrator.engine.queries.runs import overdue_tasks, page_details, run_queries
from orchestrator_client import limits, models
from orchestrator_client.errors import OrchestratorError

router = routing.router("/runs")

_STEPS_PER_PAGE = 30
_MOST_INDENTED = limits.MIB


@router.api_route("/{run_id}", methods=["GET", "HEAD"])
def run_page(
    visit: Visit,
    run_id: str,
    node: str = "",
    status: str = "",
    skip: Annotated[int, Query(ge=0)] = 0,
    before: int | None = None,
) -> Response:
    """`node`, `status` and `skip` choose among the steps, and `before` among the events."""
    shown = visit.request.headers.get(rendering.REFRESH_HEADER)
    if shown:
        revision = reviews.revision(visit.engine, visit.caller, run_id)
        if shown == _page_revision(revision, overdue_tasks.oldest(visit.engine, run_id)):
            return Response(status_code=204, headers=rendering.HEADERS)
    return _page(visit, run_id, node=node.strip(), status=status, skip=skip, before=before)


@router.get("/{run_id}/run.json")
def download_run(visit: Visit, run_id: str) -> Response:
    return _download(run_queries.run(visit.engine, visit.caller, run_id), f"run-{run_id}.json")


@router.get("/{run_id}/steps/{step_id}.json")
def download_step(visit: Visit, run_id: str, step_id: str) -> Response:
    return _download(run_queries.step(visit.engine, visit.caller, run_id, step_id), f"step-{step_id}.json")


@router.get("/{run_id}/events/{seq}.json")
def download_event(visit: Visit, run_id: str, seq: int) -> Response:
    return _download(run_queries.event(visit.engine, visit.caller, run_id, seq), f"event-{run_id}-{seq}.json")


def _download(answer: models.Model, file_name: str) -> Response:
    compact = answer.model_dump_json()
    # Indenting deeply nested values can multiply their size a hundredfold.
    text = compact if len(compact) > _MOST_INDENTED else template_filters.pretty(answer.model_dump(mode="json"))
    return Response(text, headers=rendering.download(file_name), media_type="application/json")


@router.post("/{run_id}")
def command(visit: Visit, run_id: str) -> Response:
    try:
        return send_once.redirect(visit, lambda: _carry_out(visit, run_id))
    except OrchestratorError as error:
        return _page(visit, run_id, error)


def _carry_out(visit: Visit, run_id: str) -> Done:
    engine, caller, reason = visit.engine, visit.caller, visit.text("reason")
    here = f"{rendering.ROOT}/runs/{run_id}"
    match visit.text("command"):
        case "cancel":
            runs.cancel(engine, caller, run_id, reason or None)
            return Done(here, "You cancelled the run.")
        case "resume":
            runs.resume(engine, caller, run_id)
            return Done(here, _resumed(visit, run_id, "You resumed the run"))
        case "repair":
            access.require_on_run(engine, caller, run_id, "manage")
            offered = repairs.state_fields(page_details.of_run(engine, caller, run_id)) if caller.has("view") else []
            runs.repair(engine, caller, run_id, repairs.read(offered, visit.form))
            return Done(here, _resumed(visit, run_id, "You repaired and resumed the run"))
        case "erase":
            erasing.erase(engine, caller, run_id, reason or None)
            return Done(f"{rendering.ROOT}/runs", f"Run {run_id} is erased.")
    raise refusals.no_button()


def _resumed(visit: Visit, run_id: str, done: str) -> str:
    """Resuming does not always leave a run going."""
    run = run_queries.header_after_command(visit.engine, run_id)
    if run.replaced_by and run.status == "cancelled":
        return "A newer run replaces this one, so it was cancelled instead of being resumed."
    if run.status == "failed":
        return f"{done}, but it has failed again."
    if run.replaced_by and not run.ended:
        return f"{done}. A newer run replaces it, so it will be cancelled if it reaches a gate."
    return f"{done}."


def _page(
    visit: Visit,
    run_id: str,
    error: OrchestratorError | None = None,
    *,
    node: str = "",
    status: str = "",
    skip: int = 0,
    before: int | None = None,
) -> Response:
    details = page_details.of_run(visit.engine, visit.caller, run_id, first_gate=node, before_event=before)
    run, graph = details.run, details.graph
    chosen, overdue = _find(graph, node), overdue_tasks.oldest(visit.engine, run_id)
    state = {step.id: state_labels.of_step(graph, step, details.timed_out) for step in run.steps}
    steps = [step for step in run.steps if (not node or step.node_id in chosen) and status in ("", state[step.id])]
    repairing = visit.caller.has("manage") and (run.status == "failed" or visit.text("command") == "repair")
    state_fields = repairs.state_fields(details) if repairing else []
    return visit.render(
        "runs/run.html",
        error and fields.by_label(error, state_fields),
        details=details,
        revision=_page_revision(details.revision, overdue),
        overdue=overdue,
        run=run,
        cards=[Card(review) for review in details.reviews],
        drawing=graph_layout.of(graph),
        state=state,
        state_fields=state_fields,
        statuses={step.node_id: state[step.id] for step in run.steps},
        tally=Counter(state.values()),
        chosen=chosen or {step.node_id for step in steps if status},
        node=node,
        status=status,
        steps=steps[skip : skip + _STEPS_PER_PAGE],
        next_skip=skip + _STEPS_PER_PAGE if steps[skip + _STEPS_PER_PAGE :] else None,
    )


def _page_revision(revision: int, overdue: list[overdue_tasks.OverdueTask]) -> str:
    """A task becomes overdue with no change to its run, and an open page must still show it."""
    return f"{revision}+{len(overdue)}" if overdue else str(revision)


def _find(graph: Graph, wanted: str) -> set[str]:
    """The node with that id, or else those whose id or label holds the text."""
    if not wanted or wanted in graph.nodes:
        return {wanted} & graph.nodes.keys()
    return {node_id for node_id in graph.nodes if wanted.casefold() in f"{node_id} {graph.label(node_id)}".casefold()}
