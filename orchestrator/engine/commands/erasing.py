"""Erases a run with its family, and keeps only who decided, which way and when."""

from itertools import chain

from sqlalchemy import Connection

from orchestrator.core.run import Run
from orchestrator.engine.commands import sealing
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.store.audit import decision_log
from orchestrator.store.composition import families
from orchestrator.store.identity import held_changes
from orchestrator.store.runs import removal
from orchestrator_client.errors import Conflict, Unavailable
from orchestrator_client.models import Erased
from orchestrator_client.values import JsonObject


def erase(engine: Engine, caller: Caller, run_id: str, reason: str | None = None) -> Erased:
    """Removes an ended run with its family, and strips their decisions, which may be all that retention has left."""
    access.check_storable(run_id, reason)
    if not caller.has("manage"):
        access.require_on_run(engine, caller, run_id, "manage")  # Raises Forbidden or NotFound, as fits.
    now = engine.now()
    with engine.database.transaction() as connection:
        root_id = families.root_of(connection, run_id)
        family = {run.id: run for run in removal.lock_family(connection, root_id)}
        _check_at_rest(run_id, list(family.values()))
        members = [root_id, *families.descendants(connection, root_id)]
        requests = _requests_about(connection, set(members))
        removed = [*family.values(), *(run for each in requests for run in removal.lock_family(connection, each))]
        removal.remove(connection, removed)
        kept = {member: decision_log.strip(connection, member) for member in [*members, *requests]}
        workflow_id = (
            family[run_id].workflow_id if run_id in family else next(chain(kept[run_id], *kept.values()), None)
        )
        if erased := bool(workflow_id or requests):
            said: JsonObject = {"reason": reason} if reason else {}
            said |= {"root_id": root_id, "runs": len(members)} if len(members) > 1 else {}
            said |= {"changes": requests} if requests else {}
            engine.audit(connection, now, "run_erased", caller.actor, run_id=run_id, workflow_id=workflow_id, **said)
            sealing.record_removal(engine, connection, "erased", kept, now)
    if not removal.scrub_files(engine.database):
        raise Unavailable("The run is gone, but another reader keeps its text in SQLite's log. Erase it again shortly.")
    if not erased:
        raise no_such_run(run_id)
    return Erased(run_id=run_id, decisions_kept=sum(map(len, kept.values())))


def _requests_about(connection: Connection, run_ids: set[str]) -> list[str]:
    """The request to waive, reassign or repair quotes its run, so it goes too. One that still waits is moot."""
    return sorted(held_changes.about(connection, run_ids) | decision_log.of_changes_about(connection, run_ids))


def _check_at_rest(run_id: str, family: list[Run]) -> None:
    if live := next((run for run in family if not run.ended), None):
        which = "this one" if live.id == run_id else f"run {live.id} of this one's family"
        raise Conflict(f"Only an ended run can be erased, and {which} is {live.status}; cancel it first")
    if busy := next((run for run in family if not run.at_rest), None):
        raise Conflict(f"Run {busy.id} still waits for a step, a child or its clean-up to end; erase it after that")
