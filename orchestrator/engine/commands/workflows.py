"""Saving and reading workflows."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

from sqlalchemy import Connection

from orchestrator.core.schedules import first_time
from orchestrator.core.users import ANY_APPROVER, Directory, role_tag, user_tag
from orchestrator.definition import document as documents
from orchestrator.definition.checks import call_faults, lost_edits
from orchestrator.definition.checks.faults import Fault, quoted
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.workflow import FINALLY
from orchestrator.definition.reading.files import to_yaml
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, two_people
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging, plans
from orchestrator.store.composition import schedules
from orchestrator.store.composition.schedules import StoredSchedule
from orchestrator.store.definitions import workflows
from orchestrator.store.identity.users import StoredDirectory
from orchestrator_client import limits, models, values
from orchestrator_client.errors import NotFound
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

_MOST_WARNINGS_OF_A_KIND = 20


def save(engine: Engine, caller: Caller, document: Json) -> models.SavedWorkflow:
    caller.require("manage")
    checked = documents.check(document)
    workflow, now = checked.workflow, engine.now()
    assert workflow.id is not None
    with two_people.reviewed(engine, caller, "save_workflow", {"document": document}) as review:
        connection = review.unit.connection
        version, created = workflows.save(connection, workflow, document, caller.user.name, now)
        if created:
            prompt = f"{caller.user.name} asks to save version {version} of the workflow '{workflow.id}'."
            review.describe(prompt, partial(_for_review, engine, checked.graph, document, version), basis=version)
            _follow_schedules(connection, checked.graph, now)
            engine.audit(connection, now, "workflow_saved", caller.actor, workflow_id=workflow.id, version=version)
    with engine.database.connect() as connection:
        warnings = checked.warnings + staffing_warnings(checked.graph, StoredDirectory(connection, now))
        warnings += map(str, islice(_called_workflow_warnings(connection, checked.graph), _MOST_WARNINGS_OF_A_KIND))
    named = {"name": workflow.name, "description": workflow.description}
    return models.SavedWorkflow(id=workflow.id, version=version, warnings=warnings, created=created, **named)


def _for_review(engine: Engine, graph: Graph, document: Json, version: int) -> JsonObject:
    workflow_id = graph.workflow.id or ""
    plan = plans.of_graph(engine, graph, version=version - 1)
    with engine.database.connect() as connection:
        earlier = workflows.document(connection, workflow_id, version - 1)
    shown = {"workflow": workflow_id, "plan": plans.for_review(plan), "after": to_yaml(document)}
    with_earlier = shown | {"before": to_yaml(earlier)} if earlier else shown
    return with_earlier if values.size(with_earlier) < limits.STATE_BYTES // 2 else shown


def get(engine: Engine, caller: Caller, workflow_id: str, version: int | None = None) -> models.Workflow:
    with engine.database.connect() as connection:
        newest = visible(connection, caller, workflow_id)
        caller.require("view")
        version = newest.version if version is None else version
        document = workflows.document(connection, workflow_id, version) if 0 < version <= newest.version else None
    if document is None:
        raise NotFound(f"Workflow '{workflow_id}' has no version {version}; its newest is {newest.version}")
    named = {"name": document["name"], "description": document.get("description")}
    return models.Workflow(id=workflow_id, version=version, definition=document, **named)


def listed(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.WorkflowSummary]:
    caller.require("view")
    after = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = workflows.page(connection, access.hidden_workflows(connection, caller), after or "", limit + 1)
    return paging.page(
        found,
        limit,
        lambda each: each.id,
        lambda each: models.WorkflowSummary.model_validate(each, from_attributes=True),
    )


def visible(connection: Connection, caller: Caller, workflow_id: str) -> workflows.Newest:
    access.check_storable(workflow_id)
    newest = workflows.newest(connection, workflow_id)
    if newest is None or not (caller.trusted or access.admitted(caller.user, newest.visible_to)):
        raise NotFound(
            f"There is no workflow '{workflow_id[:80]}'. `orchestrator workflow list` shows those there are."
        )
    return newest


def _follow_schedules(connection: Connection, graph: Graph, now: float) -> None:
    """A schedule with the same name and timing keeps its next time, and one that is paused stays so."""
    workflow_id = graph.workflow.id or ""
    before = {each.name: each for each in schedules.lock_all(connection, workflow_id)}
    schedules.remove(connection, workflow_id, before.keys() - graph.schedules.keys())
    new = []
    for name, schedule in graph.schedules.items():
        stored = before.get(name) or StoredSchedule(workflow_id, name, timing="")
        if stored.timing != schedule.timing:
            stored.timing = schedule.timing
            stored.move_to(None if stored.paused else first_time(schedule, now))
        stored.due_at, stored.error = stored.next_at, None  # The new version may have mended what failed.
        if name in before:
            schedules.write(connection, stored)
        else:
            new.append(stored)
    schedules.add(connection, new)


def _called_workflow_warnings(connection: Connection, graph: Graph) -> Iterator[Fault]:
    """About the saved workflows that this one names: those that are missing, and edits in them that it ignores."""
    newest_of = cache(partial(workflows.newest, connection))
    compiled = cache(lambda workflow_id, version: Graph(workflows.definition(connection, workflow_id, version)))
    for location, workflow_id, version in call_faults.named_workflows(graph):
        if (newest := newest_of(workflow_id)) is None:
            effect = "no run can start" if location[-1] == FINALLY else "the step fails"
            yield Fault(location, f"there is no workflow {quoted(workflow_id)}; until it is saved, {effect}")
        elif version and version > newest.version:
            yield Fault(location, f"{quoted(workflow_id)} has no version {version}; its newest is {newest.version}")
        elif location[-1] == FINALLY and call_faults.refuses_ended(compiled(workflow_id, newest.version)):
            cause = f"{quoted(workflow_id)} could never start, since a clean-up gets all of the state and `ended`"
            yield Fault(location, f"{cause}; remove `additionalProperties: false` from its input_schema")

    def saved_child(node_id: str) -> Graph | None:
        config = graph.calls[node_id]
        if not isinstance(config.workflow, str) or (newest := newest_of(config.workflow)) is None:
            return None
        return compiled(config.workflow, min(config.version or newest.version, newest.version))

    yield from lost_edits.warnings(graph, saved_child)


def staffing_warnings(graph: Graph, directory: Directory) -> list[str]:
    """Stages that today's users cannot satisfy."""
    return list(islice(_understaffed(graph, directory), _MOST_WARNINGS_OF_A_KIND))


def _understaffed(graph: Graph, directory: Directory) -> Iterator[str]:
    for _, inner in call_faults.inline_graphs(graph):
        name = (inner.workflow.id or "").rpartition(".")[2]
        yield from (f"In '{name}': {warning}" for warning in _understaffed(inner, directory))
    for node_id, policy in graph.policies.items():
        for index, stage in enumerate(policy.stages):
            where = f"Gate '{node_id}'" + (f", stage {stage.name or index}" if policy.config.stages else "")
            fixed = [each for each in stage.approvers if not any(templates.paths(each.value))]
            groups = {(role_tag if each.type == "role" else user_tag)(each.value): each for each in fixed}
            able: set[str] = set()
            for tag in groups if stage.approvers else ANY_APPROVER:
                members = [
                    p for p in directory.members([tag]) if p.decides and (p.kind == "human" or not policy.human_only)
                ]
                able.update(user.name for user in members)
                if not members and tag in groups:
                    yield f"{where}: the {groups[tag].type} '{groups[tag].value}' is nobody who can sign today"
            needed = stage.min_approvals if isinstance(stage.min_approvals, int) else 0
            if len(fixed) == len(stage.approvers) and len(able) < needed:
                yield f"{where}: it needs {stage.min_approvals} approvals, but only {len(able)} can sign today"
