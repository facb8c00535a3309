"""Reading runs, their events and the audit trail."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from orchestrator.core.run import Run, split_activation_id
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import filters, paging
from orchestrator.engine.queries.filters import Filter
from orchestrator.store import large_rows
from orchestrator.store.audit import audit_order, audit_trail
from orchestrator.store.audit.audit_order import Span
from orchestrator.store.composition import families
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.lists import listings
from orchestrator.store.lists.listings import Contents
from orchestrator.store.runs import large_runs, small_runs
from orchestrator_client import limits, models
from orchestrator_client.errors import NotFound


@dataclass(frozen=True)
class Reading:
    """A run, as much of it as one answer holds, and the snapshot that it was read from."""

    graph: Graph
    contents: Contents
    directory: StoredDirectory
    connection: Connection

    def view(self) -> models.Run:
        return views.run(self.graph, self.contents, self.directory)


@contextmanager
def reading(engine: Engine, run_id: str, *, with_steps: bool = True) -> Iterator[Reading]:
    """Does not check access."""
    now = engine.now()
    with engine.database.snapshot() as connection:
        run = listings.runs_by_id(connection, [run_id]).get(run_id)
        if run is None:
            raise no_such_run(run_id)
        graph = engine.graph(connection, run.workflow_id, run.version)
        contents = large_runs.contents(connection, graph, run, with_steps=with_steps)
        yield Reading(graph, contents, StoredDirectory(connection, now), connection)


def run(engine: Engine, caller: Caller, run_id: str) -> models.Run:
    access.require_on_run(engine, caller, run_id, "view")
    return run_after_command(engine, run_id)


def header_after_command(engine: Engine, run_id: str) -> Run:
    """The run without its state, steps or gates. Does not check access."""
    with engine.database.connect() as connection:
        found = listings.runs_by_id(connection, [run_id]).get(run_id)
    if found is None:
        raise no_such_run(run_id)
    return found


def heading(engine: Engine, caller: Caller, run_id: str) -> str:
    """Its title, or else its workflow's name."""
    access.require_on_run(engine, caller, run_id, "view")
    found = header_after_command(engine, run_id)
    with engine.database.connect() as connection:
        return found.title or engine.graph(connection, found.workflow_id, found.version).workflow.name


def run_after_command(engine: Engine, run_id: str) -> models.Run:
    """For the answer to a command, which has checked the caller already."""
    now = engine.now()
    with engine.database.connect() as connection:
        if found := small_runs.contents(connection, run_id):
            graph = engine.graph(connection, found.run.workflow_id, found.run.version)
            if small_runs.shows_whole(graph, found):
                return views.run(graph, found, StoredDirectory(connection, now))
    with reading(engine, run_id) as read:
        return read.view()


def run_after_start(engine: Engine, run_id: str, turn: Turn | None) -> models.Run:
    """As the start's own turn left it, where that is all that there is to show."""
    if turn and (found := small_runs.just_started(turn)) and small_runs.shows_whole(turn.graph, found):
        return views.run(turn.graph, found, turn.directory)  # With no open gate, no user is looked up.
    return run_after_command(engine, run_id)


def runs(
    engine: Engine,
    caller: Caller,
    *,
    status: str | None = None,
    workflow_id: str | None = None,
    parent_id: str | None = None,
    wanted: Filter = filters.EVERYTHING,
    limit: int = limits.DEFAULT_PAGE_SIZE,
    cursor: str | None = None,
) -> models.Page[models.RunSummary]:
    access.check_storable(status, parent_id)
    wanted = wanted if workflow_id is None else replace(wanted, workflow_id=workflow_id)
    before, now = paging.start(limit, cursor, str), engine.now()
    with engine.database.snapshot() as connection:
        scope = access.scope(connection, now, caller)
        found = listings.page_of_runs(
            connection,
            scope,
            status=status,
            search=wanted.prepare(connection, StoredDirectory(connection, now)),
            parent_id=parent_id,
            before=before,
            limit=limit + 1,
        )
        limit = large_rows.fitting(listings.stored_bytes(connection, found[:limit]), limits.ANSWER_BYTES)
        # A run that is alone on its page may be larger than the page by itself.
        together = listings.contents(connection, found[:limit], with_live=True) if limit > 1 else []
        contents, directory = {each.run.id: each for each in together}, StoredDirectory(connection, now)

        def show(run: Run) -> models.RunSummary:
            graph = engine.graph(connection, run.workflow_id, run.version)
            read = contents.get(run.id) or large_runs.contents(connection, graph, run, with_steps=False)
            return views.run_summary(graph, read, directory)

        return paging.page(found, limit, lambda each: each.id, show)


def steps(
    engine: Engine, caller: Caller, run_id: str, *, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.Step]:
    """Whole, in the order created."""
    access.require_on_run(engine, caller, run_id, "view")
    after = paging.start(limit, cursor, paging.Number) or 0
    with engine.database.snapshot() as connection:
        run = listings.runs_by_id(connection, [run_id]).get(run_id)
        if run is None:
            raise no_such_run(run_id)
        graph = engine.graph(connection, run.workflow_id, run.version)
        found, more = large_runs.whole_steps(connection, graph, run, after, limit)
        child_ids = families.child_ids(connection, run_id) if any(each.call for each in found) else {}
    items = [views.step(graph, run, each, child_ids) for each in found]
    return models.Page(items=items, next_cursor=paging.cursor_at(found[-1].number) if more else None)


def step(engine: Engine, caller: Caller, run_id: str, step_id: str) -> models.Step:
    before = paging.cursor_at(max(split_activation_id(step_id)[1] - 1, 0))
    for found in steps(engine, caller, run_id, limit=1, cursor=before).items:
        if found.id == step_id:
            return found
    raise NotFound(f"Run '{run_id}' has no step '{step_id[:80]}'; its list of steps gives each one's `id`")


def events(
    engine: Engine,
    caller: Caller,
    run_id: str,
    *,
    after: int = 0,
    limit: int = limits.DEFAULT_PAGE_SIZE,
    cursor: str | None = None,
) -> models.Page[models.Event]:
    """`after` is a sequence number, for those who follow a run."""
    access.require_on_run(engine, caller, run_id, "view")
    after = min(max(after, paging.start(limit, cursor, paging.Number) or 0), 2**31 - 1)
    with engine.database.snapshot() as connection:
        found, more = audit_trail.events_of(connection, run_id, after, limit)
        if not found and not listings.revisions(connection, [run_id]):
            raise no_such_run(run_id)
    items = [views.event(run_id, each) for each in found]
    return models.Page(items=items, next_cursor=paging.cursor_at(found[-1].seq) if more else None)


def event(engine: Engine, caller: Caller, run_id: str, seq: int) -> models.Event:
    """Whole, however long its text."""
    access.require_on_run(engine, caller, run_id, "view")
    with engine.database.connect() as connection:
        found = audit_trail.whole_event(connection, run_id, seq) if 0 < seq < 2**31 else None
        if not found and not listings.revisions(connection, [run_id]):
            raise no_such_run(run_id)
    if found is None:
        raise NotFound(f"Run '{run_id}' has no event with that number; its list of events gives each one's `seq`")
    return views.event(run_id, found)


def audit(
    engine: Engine,
    caller: Caller,
    *,
    since: float | None = None,
    until: float | None = None,
    limit: int = limits.DEFAULT_PAGE_SIZE,
    cursor: str | None = None,
    newest_first: bool = False,
    steps: bool = True,
) -> models.Page[models.AuditEntry]:
    """`steps=False` leaves out the events of steps, which can outnumber all the rest."""
    caller.require("audit")
    past = paging.start(limit, cursor, paging.Position)
    audit_order.catch_up(engine.database)
    with engine.database.snapshot() as connection:
        span = Span(since, until)
        found, more = audit_trail.audit(connection, span, past, limit, newest_first=newest_first, steps=steps)

    def show(entry: audit_trail.Entry) -> models.AuditEntry:
        event = dict(views.event(entry.run_id or "", entry.event)) | {"seq": entry.event.seq or None}
        return models.AuditEntry(**event, run_id=entry.run_id, workflow_id=entry.workflow_id)

    return models.Page(items=list(map(show, found)), next_cursor=paging.cursor_at(found[-1].place) if more else None)


def last_event_if_ended(engine: Engine, run_id: str) -> int | None:
    """The `seq` of a run's last event, once no more can come unless somebody resumes it."""
    access.check_storable(run_id)
    with engine.database.connect() as connection:
        run = listings.runs_by_id(connection, [run_id]).get(run_id)
    return run.last_event if run and run.ended and not run.live_work else None
