"""Listing, pausing and unpausing schedules, and starting their runs."""

from functools import partial

from orchestrator.core import lifecycle
from orchestrator.core import schedules as rules
from orchestrator.core.run import Run
from orchestrator.core.schedules import SCHEDULE
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.schedule import Schedule
from orchestrator.engine import command_delivery, views
from orchestrator.engine.commands import workflows as workflow_commands
from orchestrator.engine.engine import Engine, Unit
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store.composition import schedules
from orchestrator.store.composition.schedules import StoredSchedule
from orchestrator.store.definitions import workflows
from orchestrator.store.lists import listings
from orchestrator.store.runs import starts
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client import limits, models
from orchestrator_client.errors import EvaluationError, InvalidRequest, NotFound
from orchestrator_client.language import times
from orchestrator_client.values import Json

_ERROR_CHARACTERS = 1_000


def listed(
    engine: Engine,
    caller: Caller,
    workflow_id: str | None = None,
    limit: int = limits.DEFAULT_PAGE_SIZE,
    cursor: str | None = None,
) -> models.Page[models.Schedule]:
    caller.require("view")
    access.check_storable(workflow_id)
    after = paging.start(limit, cursor, tuple[str, str])
    with engine.database.connect() as connection:
        found = schedules.page(connection, access.hidden_workflows(connection, caller), workflow_id, after, limit + 1)
        last_runs = listings.runs_by_id(connection, [each.last_run_id for each in found if each.last_run_id])
    for each in found:
        if each.last_run_id not in last_runs:  # Erasing or retention has removed it.
            each.last_run_id = None
    return paging.page(found, limit, lambda each: (each.workflow_id, each.name), _view)


def set_paused(engine: Engine, caller: Caller, workflow_id: str, name: str, *, paused: bool) -> models.Schedule:
    """A repeat changes nothing. Times that pass while a schedule is paused are never due."""
    access.check_storable(name)
    with engine.unit(engine.now(), locked=True) as unit:
        workflow_commands.visible(unit.connection, caller, workflow_id)
        caller.require("manage")
        stored = schedules.lock(unit.connection, workflow_id, name, wait=True)
        if stored is None:
            raise NotFound(
                f"Workflow '{workflow_id}' has no schedule '{name[:80]}'. `orchestrator schedule list` shows them all."
            )
        if stored.paused != paused:
            stored.paused = paused
            stored.move_to(
                None if paused else rules.first_time(_newest(unit, workflow_id)[0].schedules[name], unit.now)
            )
            schedules.write(unit.connection, stored)
            kind = "schedule_paused" if paused else "schedule_unpaused"
            engine.audit(unit.connection, unit.now, kind, caller.actor, workflow_id=workflow_id, schedule=name)
    return _view(stored)


def start_due(engine: Engine, workflow_id: str, name: str, noticed_at: float) -> bool:
    """The runs and the schedule's next time commit together. Returns False if another beat has it locked."""
    with engine.unit(engine.now(), locked=True) as unit:
        stored = schedules.lock(unit.connection, workflow_id, name, wait=False)
        if stored is None or stored.next_at is None or stored.next_at > unit.now:
            return False
        graph, version = _newest(unit, workflow_id)
        schedule, tick = graph.schedules[name], engine.settings.tick_seconds
        due = rules.due_times(schedule, stored.next_at, unit.now, noticed_at=noticed_at, tick_seconds=tick)
        if due.missed:
            first, last = due.missed
            reason = f"Missed during downtime, and catch_up is '{schedule.catch_up}'"
            _audit(unit, "schedule_skipped", stored, first, through=times.as_text(last), reason=reason)
        for due_at in due.starts:
            if schedule.overlap == "skip" and _last_run_is_live(unit, stored):
                _audit(unit, "schedule_skipped", stored, due_at, reason=f"Its last run, {stored.last_run_id}, is live")
                continue
            try:
                stored.last_run_id, stored.error = _start(unit, graph, version, schedule, due_at), None
            except (InvalidRequest, EvaluationError) as refusal:
                stored.error = str(refusal)[:_ERROR_CHARACTERS]
                _audit(unit, "schedule_failed", stored, due_at, reason=stored.error)
        stored.move_to(due.next_at)
        schedules.write(unit.connection, stored)
    return True


def postpone(engine: Engine, workflow_id: str, name: str, error: str, seconds: float) -> None:
    """After an unexpected error. The time stays due, and beat looks at other schedules meanwhile."""
    with engine.unit(engine.now(), locked=True) as unit:
        stored = schedules.lock(unit.connection, workflow_id, name, wait=False)
        if stored and stored.next_at is not None and stored.next_at <= unit.now:
            if stored.error != error:
                _audit(unit, "schedule_failed", stored, stored.next_at, reason=error)
            stored.error, stored.due_at = error, unit.now + seconds
            schedules.write(unit.connection, stored)


def _newest(unit: Unit, workflow_id: str) -> tuple[Graph, int]:
    """Call it with a schedule locked. Saving locks every schedule, so the newest version still contains this one."""
    newest = workflows.newest(unit.connection, workflow_id)
    assert newest
    return unit.engine.graph(unit.connection, workflow_id, newest.version), newest.version


def _last_run_is_live(unit: Unit, stored: StoredSchedule) -> bool:
    found = listings.runs_by_id(unit.connection, [stored.last_run_id]) if stored.last_run_id else {}
    return any(not run.ended for run in found.values())


def _start(unit: Unit, graph: Graph, version: int, schedule: Schedule, due_at: float) -> str:
    workflow_id, input = graph.workflow.id or "", schedule.input_for(due_at)
    # The key has a scope of its own, so that no caller's idempotency key can use up a due time.
    scope, key = f"schedule:{workflow_id}", f"{schedule.name}@{times.as_text(due_at)}"
    if earlier := starts.find(unit.connection, scope, key):  # The clock has been set back.
        return earlier[0]
    run = Run(unit.engine.new_id(unit.now), workflow_id, version, unit.now, idempotency_key=key)
    run.started_by, run.requested_by = SCHEDULE.name, (schedule.requested_by or "").strip() or None
    replacement_key = lifecycle.replacement_key(graph, input)
    start = partial(lifecycle.start, input=input, by=SCHEDULE)
    unit.apply(StoredRun(run), start, starts.row(run, input) | {"workflow_id": scope})
    command_delivery.replace_earlier(unit, run, replacement_key)
    return run.id


def _audit(unit: Unit, kind: str, stored: StoredSchedule, due_at: float, **data: Json) -> None:
    which = {"workflow_id": stored.workflow_id, "schedule": stored.name, "scheduled_for": times.as_text(due_at)}
    unit.engine.audit(unit.connection, unit.now, kind, SCHEDULE, **which, **data)


def _view(stored: StoredSchedule) -> models.Schedule:
    return models.Schedule.model_validate(vars(stored) | {"next_at": views.moment_or_none(stored.next_at)})
