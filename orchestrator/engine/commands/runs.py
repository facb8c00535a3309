"""Commands on runs: start, cancel, resume and repair."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from orchestrator.core import lifecycle
from orchestrator.core.lifecycle import Repair
from orchestrator.core.run import Actor, Run
from orchestrator.core.turn import Turn
from orchestrator.engine.commands import workflows
from orchestrator.engine.engine import Engine
from orchestrator.engine.files import admission
from orchestrator.engine.identity import access, two_people
from orchestrator.engine.identity.access import Caller
from orchestrator.store.definitions.workflows import REQUEST_PREFIX
from orchestrator.store.lists import listings
from orchestrator.store.runs import starts
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client import limits, values
from orchestrator_client.errors import Conflict, InvalidRequest, NotFound
from orchestrator_client.values import Json, JsonObject

# An email address is at most this long.
_LONGEST_REQUESTER = 254
# Writes what belongs with a new run, in the transaction that stores it.
Prepare = Callable[[Connection, Run], None]


@dataclass(frozen=True)
class Started:
    run_id: str
    # False if the idempotency key had started the run before.
    created: bool
    # The turn that started it, from which the answer can often be made.
    turn: Turn | None = field(default=None, compare=False, repr=False)


def start(
    engine: Engine,
    caller: Caller,
    workflow_id: str,
    input: JsonObject,
    *,
    requested_by: str | None = None,
    idempotency_key: str | None = None,
    reply_to: str | None = None,
    prepare: Prepare | None = None,
) -> Started:
    check_start(input, requested_by, idempotency_key)
    access.check_storable(reply_to)
    with engine.database.connect() as connection:
        workflow = workflows.visible(connection, caller, workflow_id)
        caller.require("run")
        if workflow.id.startswith(REQUEST_PREFIX):
            raise InvalidRequest("This is the policy of a request, and cannot be started. Make a new request.")
        graph = engine.graph(connection, workflow.id, workflow.version)
    if earlier := _started_before(engine, workflow_id, idempotency_key, input):
        return earlier
    admission.check(engine, caller, input)
    run = new_run(engine, caller, workflow.id, workflow.version, requested_by, idempotency_key)
    run.reply_to = reply_to
    try:
        turn = store(engine, run, input, caller.actor, lifecycle.replacement_key(graph, input), prepare=prepare)
    except IntegrityError:
        if winner := _started_before(engine, workflow_id, idempotency_key, input):
            return winner
        raise
    return Started(run.id, created=True, turn=turn)


def check_start(input: JsonObject, requested_by: str | None, idempotency_key: str | None) -> None:
    access.check_storable(input, requested_by, idempotency_key)
    for name, text in [("requested_by", requested_by), ("The idempotency key", idempotency_key)]:
        if text and len(text) > _LONGEST_REQUESTER:
            raise InvalidRequest(f"{name} is longer than the limit of {_LONGEST_REQUESTER} characters")


def new_run(
    engine: Engine, caller: Caller, workflow_id: str, version: int, requested_by: str | None, key: str | None
) -> Run:
    now = engine.now()
    run = Run(engine.new_id(now), workflow_id, version, now, idempotency_key=key)
    run.started_by = None if caller.trusted else caller.user.name
    run.requested_by = (requested_by or "").strip() or None
    return run


def cancel(engine: Engine, caller: Caller, run_id: str, reason: str | None = None, actor: str | None = None) -> Run:
    """`actor` is the name to record if the caller acts for somebody else."""
    access.check_storable(reason, actor)
    try:
        access.require_on_run(engine, caller, run_id, "run")
    except NotFound:
        # `visible_to` may hide a request from the program that made it, which must still be able to withdraw it.
        with engine.database.connect() as connection:
            run = listings.runs_by_id(connection, [run_id]).get(run_id)
        if not (run and is_own_request(caller, run)):
            raise
    by = caller.actor if actor is None else named_actor(caller, actor)
    return engine.change(run_id, lambda turn: lifecycle.cancel(turn, by, reason))[1].records.run


def resume(engine: Engine, caller: Caller, run_id: str) -> None:
    access.require_on_run(engine, caller, run_id, "run")
    engine.change(run_id, lambda turn: lifecycle.resume(turn, caller.actor))


def repair(engine: Engine, caller: Caller, run_id: str, fix: Repair) -> None:
    access.check_storable(fix.reason, fix.state, fix.node_id, fix.output)
    access.require_on_run(engine, caller, run_id, "manage")
    if not fix.reason.strip():
        raise InvalidRequest("A repair needs a reason")
    admission.check(engine, caller, [fix.state, fix.output], run_id)
    if not two_people.applies(engine, caller):
        engine.change(run_id, lambda turn: lifecycle.repair(turn, fix, caller.actor))
        return
    with two_people.reviewed(engine, caller, "repair", {"run_id": run_id, "fix": vars(fix)}) as review:

        def command(turn: Turn) -> None:
            shown: JsonObject = {"run_id": run_id, "workflow": turn.run.workflow_id, "error": turn.run.error}
            shown["reason"] = fix.reason
            shown |= {} if fix.node_id is None else {"step_marked_done": fix.node_id, "its_output": fix.output}
            if fix.state:
                before: Json = {key: turn.state[key] for key in fix.state if key in turn.state}
                shown |= {"before": before, "after": fix.state}
            prompt = f"{caller.user.name} asks to repair and resume a failed run of {turn.graph.workflow.name}."
            review.describe(prompt, lambda: shown, basis=turn.run.last_event)
            lifecycle.repair(turn, fix, caller.actor)

        review.unit.apply(review.unit.load(run_id), command)


def is_own_request(caller: Caller, run: Run) -> bool:
    return run.is_request and run.started_by == caller.user.name and caller.has("run")


def named_actor(caller: Caller, name: str) -> Actor:
    if not name.strip() or len(name) > limits.NAME_CHARACTERS or name.strip().casefold().startswith("system:"):
        raise InvalidRequest(f"The actor must be a name of 1 to {limits.NAME_CHARACTERS} characters, and not `system:`")
    return Actor(name, caller.credential)


def _started_before(engine: Engine, workflow_id: str, key: str | None, input: JsonObject) -> Started | None:
    if not key:
        return None
    with engine.database.connect() as connection:
        found = starts.find(connection, workflow_id, key)
    if found and not values.same(found[1], input):
        raise Conflict(f"This idempotency key started run {found[0]} with other input; use a new key for a new run")
    return Started(found[0], created=False) if found else None


def store(
    engine: Engine,
    run: Run,
    input: JsonObject,
    by: Actor,
    replacement_key: str | None,
    *,
    scope: str | None = None,
    prepare: Prepare | None = None,
) -> Turn:
    """The idempotency key and the replacement key are unique within `scope`, by default the run's workflow."""
    scope = scope or run.workflow_id

    def begin(turn: Turn) -> Turn:
        lifecycle.start(turn, input, by)
        return turn

    with engine.unit(run.created_at, locked=bool(replacement_key or prepare)) as unit:
        if prepare:
            prepare(unit.connection, run)
        start_row = starts.row(run, input) | {"workflow_id": scope}
        first_turn = unit.apply(StoredRun(run), begin, start_row)
        if replacement_key and (earlier := starts.succeed(unit.connection, scope, replacement_key, run.id)):
            try:
                replaced = unit.load(earlier)
            except NotFound:
                return first_turn  # Retention has just removed it.
            unit.apply(replaced, lambda turn: lifecycle.replace(turn, run.id))
    return first_turn
