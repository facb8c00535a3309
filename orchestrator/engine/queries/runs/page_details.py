"""One run, or one workflow, with all that its page shows, from a single snapshot."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from orchestrator.core.families import clean_up
from orchestrator.core.families.records import Parent
from orchestrator.core.run import activation_id
from orchestrator.definition.checks import risks
from orchestrator.definition.checks.faults import MOST_WARNINGS
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import WorkConfig
from orchestrator.engine import views
from orchestrator.engine.commands import workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import reviews
from orchestrator.engine.queries.runs import run_family, run_queries, run_standing
from orchestrator.store.audit import audit_trail
from orchestrator.store.definitions import workflows as stored_workflows
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.runs import large_runs
from orchestrator_client import models

_MOST_EVENTS = 60
_MOST_GATES = 10


@dataclass(frozen=True)
class RunDetails:
    run: models.Run
    revision: int
    graph: Graph
    # The edges that it has taken, by source and outcome.
    taken: set[tuple[str, str | None]]
    # The first few of its open gates.
    reviews: list[reviews.Review]
    # Its last events, oldest first.
    events: list[models.Event]
    failed_nodes: set[str]
    failed_work: list[str]
    # The vote or deadline that ended the run or sent it back, if one did.
    refusal: models.Event | None
    # The activations of the gates that a deadline closed.
    timed_out: set[str]
    hold: run_standing.Hold | None
    # Whether its clean-up keeps it from being resumed.
    cleaned_up: bool
    # Whether it decides a gated Celery task, and so cannot be resumed.
    parks_task: bool
    link: Parent | None
    family: run_family.Family


@dataclass(frozen=True)
class WorkflowDetails:
    workflow: models.Workflow
    graph: Graph
    # Each version, when it was saved and by whom, newest first.
    versions: list[tuple[int, datetime, str]]
    warnings: list[str]

    @property
    def is_newest(self) -> bool:
        return self.workflow.version == self.versions[0][0]


def of_run(
    engine: Engine, caller: Caller, run_id: str, *, first_gate: str | None = None, before_event: int | None = None
) -> RunDetails:
    access.require_on_run(engine, caller, run_id, "view")
    now = engine.now()
    with run_queries.reading(engine, run_id) as read:
        graph, contents, run = read.graph, read.contents, read.contents.run
        first = sorted(contents.gates.values(), key=lambda gate: gate.node_id != first_gate)[:_MOST_GATES]
        gates = large_runs.whole_gates(read.connection, run_id, [gate.number for gate in first])
        last = run.last_event if before_event is None else max(0, min(before_event - 1, run.last_event))
        latest, _ = audit_trail.events_of(read.connection, run_id, last + 1, _MOST_EVENTS, newest_first=True)
        events = [views.event(run_id, each) for each in reversed(latest)]
        shown, family = read.view(), run_family.Family(None, [])
        if run.family:
            family = run_family.of(engine, read.connection, access.scope(read.connection, now, caller), graph, run)
        refused = any(step.status == "failed" and step.node_id in graph.policies for step in shown.steps)
        decisions = audit_trail.bare_decisions_of(read.connection, run_id) if refused else []
        return RunDetails(
            run=shown,
            revision=run.revision,
            graph=graph,
            taken={(node_id, outcome) for node_id, exit in contents.exits.items() for outcome in exit.took or ()},
            reviews=reviews.of_gates(read.connection, now, caller, [(graph, run, gate) for gate in gates]),
            events=events,
            failed_work=sorted(each for each in run.failed_nodes if isinstance(graph.nodes[each].config, WorkConfig)),
            failed_nodes=run.failed_nodes,
            refusal=run_standing.refusal(read.connection, run, shown.outcome),
            timed_out={
                activation_id(run_id, d.number) for d in decisions if d.closed_gate and d.operation == "timeout"
            },
            hold=run_standing.hold(run),
            cleaned_up=bool(run.family and clean_up.is_final(graph.workflow, run.family)),
            parks_task=run.parks_task,
            link=run.parent,
            family=family,
        )


def of_workflow(engine: Engine, caller: Caller, workflow_id: str, version: int | None = None) -> WorkflowDetails:
    workflow, now = workflows.get(engine, caller, workflow_id, version), engine.now()
    with engine.database.connect() as connection:
        graph = engine.graph(connection, workflow.id, workflow.version)
        versions = stored_workflows.versions(connection, workflow.id)
        understaffed = workflows.staffing_warnings(graph, StoredDirectory(connection, now))
    return WorkflowDetails(
        workflow,
        graph,
        [(each.version, views.moment(each.created_at), each.created_by) for each in versions],
        [*map(str, islice(risks.warnings(graph), MOST_WARNINGS)), *understaffed],
    )
