"""The list of runs, a run's page, and the commands on a whole run."""

from collections import Counter
from typing import Annotated, get_args

from fastapi import Query, Response

from orchestrator.console import graph_layout, rendering, routing, template_filters
from orchestrator.console.forms import fields
from orchestrator.console.forms.cards import Card
from orchestrator.console.routing import Visit
from orchestrator.core.lifecycle import Repair
from orchestrator.core.run import RunStatus
from orchestrator.definition.model.graph import Graph
from orchestrator.engine.commands import runs, workflows
from orchestrator.engine.queries import decision_records, overdue_tasks, page_details, reviews, run_queries
from orchestrator.engine.queries.filters import Filter
from orchestrator_client import limits, models
from orchestrator_client.errors import InvalidRequest, OrchestratorError

router = routing.router("/runs")

_RUNS_PER_PAGE = 30
_STEPS_PER_PAGE = 30
_MOST_INDENTED = limits.MIB


@router.get("")
def run_list(visit: Visit, status: str = "", workflow_id: str = "", q: str = "", cursor: str | None = None) -> Response:
    engine, caller = visit.engine, visit.caller
    page = run_queries.runs(
        engine,
        caller,
        status=status or None,
        wanted=Filter(q, workflow_id or None),
        limit=_RUNS_PER_PAGE,
        cursor=cursor,
    )
    # Somebody who sees only the runs that asked them can choose among the workflows of those.
    names = {run.workflow_id: run.workflow_name for run in page.items}
    if caller.has("view"):
        names = {each.id: each.name for each in workflows.listed(engine, caller, limits.PAGE_SIZE).items}
    if workflow_id:
        names.setdefault(workflow_id, workflow_id)
    return visit.render(
        "runs.html", page=page, statuses=get_args(RunStatus), names=names, status=status, workflow_id=workflow_id, q=q
    )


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


def _download(answer: models.Answer, file_name: str) -> Response:
    compact = answer.model_dump_json()
    # Indenting deeply nested values can multiply their size a hundredfold.
    text = compact if len(compact) > _MOST_INDENTED else template_filters.pretty(answer.model_dump(mode="json"))
    return Response(text, headers=rendering.download(file_name), media_type="application/json")


@router.post("/{run_id}")
def command(visit: Visit, run_id: str) -> Response:
    engine, caller, reason = visit.engine, visit.caller, visit.text("reason")
    here = f"{rendering.ROOT}/runs/{run_id}"
    try:
        match visit.text("command"):
            case "cancel":
                runs.cancel(engine, caller, run_id, reason or None)
                return visit.redirect(here, "You cancelled the run.")
            case "resume":
                runs.resume(engine, caller, run_id)
                return visit.redirect(here, "You resumed the run.")
            case "repair":
                runs.repair(engine, caller, run_id, _repair(visit))
                return visit.redirect(here, "You repaired the run, and it has resumed.")
            case "erase":
                decision_records.erase(engine, caller, run_id, reason or None)
                return visit.redirect(f"{rendering.ROOT}/runs", f"Run {run_id} is erased.")
        raise InvalidRequest("The form did not say what to do; press one of its buttons")
    except OrchestratorError as error:
        return _page(visit, run_id, error)


def _repair(visit: Visit) -> Repair:
    node_id, output = visit.text("done"), visit.text("output")
    if output and not node_id:
        raise InvalidRequest("Choose the step that this output belongs to, or empty the output")
    state = fields.parse_object("The corrected state", visit.text("state"))
    return Repair(visit.text("reason"), state, node_id or None, fields.parse_json("The output", output or "null"))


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
    portrait = page_details.of_run(visit.engine, visit.caller, run_id, first_gate=node, before_event=before)
    run, graph = portrait.run, portrait.graph
    chosen, overdue = _find(graph, node), overdue_tasks.oldest(visit.engine, run_id)
    steps = [step for step in run.steps if (not node or step.node_id in chosen) and status in ("", step.status)]
    return visit.render(
        "run.html",
        error,
        portrait=portrait,
        revision=_page_revision(portrait.revision, overdue),
        overdue=overdue,
        run=run,
        cards=[Card(review) for review in portrait.reviews],
        drawing=graph_layout.of(graph),
        statuses={step.node_id: step.status for step in run.steps},
        tally=Counter(step.status for step in run.steps),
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
