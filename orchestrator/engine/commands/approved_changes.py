"""Applies or closes an administrative change when its request ends. `identity/two_people.py` makes the requests."""

import logging
from dataclasses import replace

from orchestrator.core.gates.records import Decision
from orchestrator.core.lifecycle import Repair
from orchestrator.core.run import Actor, Run
from orchestrator.core.users import User
from orchestrator.definition import change_requests
from orchestrator.engine.commands import decisions, runs, workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, api_keys, delegations, users
from orchestrator.engine.identity.access import Caller
from orchestrator.store.identity import held_changes, keys
from orchestrator.store.identity.held_changes import Change
from orchestrator.store.lists import listings
from orchestrator_client import changes, models
from orchestrator_client.errors import Conflict, Forbidden, NotFound, OrchestratorError, Unavailable

log = logging.getLogger(__name__)

_AT_ONCE = 100


def settle_all(engine: Engine) -> int:
    """Beat calls it for cancelled requests, and for approvals whose process died. Returns how many it found."""
    with engine.database.connect() as connection:
        run_ids = held_changes.answered(connection, _AT_ONCE)
        ended = listings.runs_by_id(connection, run_ids) if run_ids else {}
    for run_id in filter(ended.__contains__, run_ids):
        settle(engine, ended[run_id])
    return len(run_ids)


def settle(engine: Engine, run: Run) -> None:
    """Makes the change if the run is its approved request. It is safe to repeat, and never raises."""
    if not (run.ended and change_requests.is_change(run.workflow_id)):
        return
    try:
        _settle(engine, run)
    except Unavailable as error:
        log.warning("An approved change waits for beat: %s", error.message, extra={"run_id": run.id})
    except Exception:
        log.exception("An approved change could not be made; beat will try again", extra={"run_id": run.id})


def _settle(engine: Engine, run: Run) -> None:
    with engine.database.connect() as connection:
        held = held_changes.find(connection, run.id)
    if held is None or held.status != "waiting":
        return
    if run.outcome != "success":
        with engine.database.transaction() as connection:
            held_changes.close(connection, run.id, "declined")
        return
    change = held.change
    try:
        _make(engine, replace(_author(engine, change), approved_change=run.id), change)
    except Unavailable:
        raise
    except OrchestratorError as error:
        now = engine.now()
        with engine.database.transaction() as connection:
            if held_changes.close(connection, run.id, "failed", error=error.message):
                said = {"request_id": run.id, "change": change.kind, "error": error.message}
                engine.audit(connection, now, "change_failed", Actor(change.author, change.credential), **said)


def _author(engine: Engine, change: Change) -> Caller:
    """Reads the author again, so that disabling them or revoking their key also stops the change."""
    if change.author.startswith("system:"):
        return Caller.system(change.author.removeprefix("system:"))
    if (change.kind, change.arguments.get("changes")) == ("change_user", {"disabled": True}):
        return Caller(User(change.author, ("admin",)), change.credential)  # They may have disabled themselves.
    author = access.acting_as(engine, change.author, change.credential)
    if not (change.credential or "").startswith("key_"):
        return author
    with engine.database.connect() as connection:
        key = keys.find(connection, change.credential or "")
    if key is None:
        raise Forbidden("The key with which it was asked for has been revoked")
    return access.using_key(engine, key, author.user)


def _make(engine: Engine, author: Caller, change: Change) -> None:
    given = change.arguments
    match change.kind:
        case "save_workflow":
            workflows.save(engine, author, **given)
        case "add_user":
            user = replace(User(**given), roles=tuple(given["roles"]), aliases=tuple(given["aliases"]))
            users.add(engine, author, user)
        case "change_user":
            users.change(engine, author, **given)
        case "create_key":
            api_keys.create(engine, author, **given)
        case "add_delegation":
            delegations.add(engine, author, **given)
        case "reassign":
            decisions.reassign(engine, author, **given)
        case "waive":
            decisions.decide(engine, author, given["run_id"], Decision(**given["decision"]), given["actor"])
        case "repair":
            runs.repair(engine, author, given["run_id"], Repair(**given["fix"]))


def get(engine: Engine, caller: Caller, run_id: str) -> changes.Change:
    access.require_on_run(engine, caller, run_id, "view")
    with engine.database.connect() as connection:
        run = listings.runs_by_id(connection, [run_id]).get(run_id)
    if run:
        settle(engine, run)
    with engine.database.connect() as connection:
        held = held_changes.find(connection, run_id)
    if held is None:
        raise _no_such_change(run_id)
    return changes.Change(
        run_id=run_id,
        kind=held.change.kind,
        author=held.change.author,
        status=held.status,
        error=held.error,
        key_waiting=held.key_id is not None,
    )


def collect_key(engine: Engine, caller: Caller, run_id: str) -> models.NewKey:
    """Tokens are never stored, so the approved key was given a throwaway one. This replaces it with a new token."""
    caller.require("manage")
    get(engine, caller, run_id)
    now = engine.now()
    with engine.database.transaction() as connection:
        held = held_changes.find(connection, run_id, lock=True)
        if held is None or held.change.kind != "create_key":
            raise Conflict("That request is not for a key")
        if held.change.author != caller.user.name:
            raise Forbidden(f"Only '{held.change.author}', who asked for this key, can collect it")
        if held.key_id is None:
            why = {"waiting": "has not been approved yet", "applied": "has been collected already"}
            raise Conflict(f"The key {why.get(held.status, 'was not made')}")
        held_changes.forget_key(connection, run_id)
        engine.audit(connection, now, "key_collected", caller.actor, request_id=run_id, key_id=held.key_id)
        return api_keys.renew_token(connection, caller, held.key_id)


def _no_such_change(run_id: str) -> NotFound:
    return NotFound(f"Run '{run_id[:80]}' is not the request for an administrative change")
