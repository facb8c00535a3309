"""Commands at gates: decide, report, comment and reassign."""

from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from orchestrator.core.gates import decisions, idempotency, ladder
from orchestrator.core.gates.decisions import Decided, Voter
from orchestrator.core.gates.records import Decision
from orchestrator.core.gates.signers import reassignment
from orchestrator.core.run import Actor, Run, activation_id
from orchestrator.core.turn import Turn
from orchestrator.core.users import User, find, user_tag
from orchestrator.definition import change_requests
from orchestrator.engine.commands import gate_changes, signals
from orchestrator.engine.commands.runs import named_actor
from orchestrator.engine.engine import Command, Engine
from orchestrator.engine.files import admission
from orchestrator.engine.identity import access, two_people
from orchestrator.engine.identity.access import Caller
from orchestrator.store.composition import signals as stored_signals
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.lists import listings
from orchestrator_client import files, limits
from orchestrator_client.errors import Forbidden, GateClosed, InvalidRequest, NotEligible, NotFound

Result = TypeVar("Result")


def decide(
    engine: Engine, caller: Caller, run_id: str, decision: Decision, actor: str | None = None, *, in_bulk: bool = False
) -> tuple[Decided, Run]:
    """`actor` is the person in whose name the decision is recorded, if the surface takes one."""
    access.check_storable(actor, *vars(decision).values())
    voter = replace(_voter(engine, caller, run_id, decision, actor), in_bulk=in_bulk)
    admission.check(engine, caller, [decision.input, files.claimed(decision.subject)], run_id)
    seen: list[int] = []

    def command(turn: Turn) -> Decided:
        if change_requests.is_change(turn.run.workflow_id) and voter.user is not caller.user:
            raise NotEligible("An administrative change cannot be decided in somebody else's name; use your own key")
        return decisions.decide(turn, voter, decision, seen[0])

    if decision.operation == "waive" and two_people.applies(engine, caller):
        _after_timers(engine, run_id, lambda turn: None, seen)
        return gate_changes.waive(engine, caller, run_id, decision, actor, command)
    decided, run = _after_timers(engine, run_id, command, seen)
    if run.ended and change_requests.is_change(run.workflow_id):
        from orchestrator.engine.commands import approved_changes  # Imported here to avoid an import cycle.

        approved_changes.settle(engine, run)
    return decided, run


def report(engine: Engine, caller: Caller, decision: Decision, keep_seconds: float | None = None) -> list[str]:
    """Applies a machine's verdict wherever an external gate with that id has pinned that subject. Returns the runs.

    With `keep_seconds`, a verdict that reaches no gate is kept for the first that opens.
    """
    caller.require("report")
    access.check_storable(*vars(decision).values())
    # It is kept before the open gates are listed, so that a gate which opens meanwhile cannot miss it.
    kept_id = signals.replace_kept_verdict(engine, caller, decision, keep_seconds)
    stays_kept = False
    try:
        reached = _report_to_open_gates(engine, caller, decision)
        stays_kept = not reached
    finally:
        if kept_id and not stays_kept:
            now = engine.now()
            with engine.database.transaction() as connection:
                stored_signals.stop_keeping(connection, [kept_id], now)
    return reached


def _report_to_open_gates(engine: Engine, caller: Caller, decision: Decision) -> list[str]:
    with engine.database.connect() as connection:
        waiting = listings.gates_awaiting_report(connection, decision.gate_id or "", decision.subject or {})
    reached: dict[str, None] = {}
    for run_id, number in waiting:
        with suppress(GateClosed, NotFound):  # It closed meanwhile, or is hidden from the caller.
            decide(engine, caller, run_id, replace(decision, activation_id=activation_id(run_id, number)))
            reached[run_id] = None
    return list(reached)


def comment(
    engine: Engine,
    caller: Caller,
    run_id: str,
    text: str,
    *,
    activation: str | None = None,
    node_id: str | None = None,
    once: str | None = None,
) -> bool:
    """Returns False, and adds nothing, if a comment with the same `once` has just been made."""
    access.check_storable(text, activation, node_id)
    access.require_comment(engine, caller, run_id)
    if not text.strip():
        raise InvalidRequest("A comment needs text")
    if len(text.encode()) > limits.COMMENT_BYTES:
        raise InvalidRequest(
            f"The comment is longer than the limit of {limits.COMMENT_BYTES >> 10} KiB; shorten it, or link to the rest"
        )

    def command(turn: Turn) -> bool:
        return reassignment.comment(turn, idempotency.open_gate(turn, activation, node_id), text, caller.actor, once)

    return _after_timers(engine, run_id, command, [])[0]


def reassign(
    engine: Engine,
    caller: Caller,
    run_id: str,
    *,
    leaver: str,
    heir: str,
    reason: str,
    activation: str | None = None,
    node_id: str | None = None,
) -> None:
    access.check_storable(leaver, heir, reason, activation, node_id)
    access.require_on_run(engine, caller, run_id, "manage")
    if not reason.strip():
        raise InvalidRequest("Reassigning needs a reason")

    def command(turn: Turn) -> None:
        reassignment.reassign(
            turn, idempotency.open_gate(turn, activation, node_id), leaver, heir, reason, caller.actor
        )

    if two_people.applies(engine, caller):
        _after_timers(engine, run_id, lambda turn: None, [])
        asked = {"leaver": leaver, "heir": heir, "reason": reason, "activation": activation, "node_id": node_id}
        gate_changes.reassign(engine, caller, run_id, asked, command)
    else:
        _after_timers(engine, run_id, command, [])


def _after_timers(engine: Engine, run_id: str, command: Command[Result], seen: list[int]) -> tuple[Result, Run]:
    """Commits any due timers first and separately, so that they take effect even if the command is refused.

    `seen` collects the run's last step number from before they fired.
    """

    def timers_or_command(turn: Turn) -> list[Result]:
        seen.append(turn.run.last_step)
        return [] if ladder.fire_due(turn) else [command(turn)]

    while True:
        results, stored = engine.change(run_id, timers_or_command)
        if results:
            return results[0], stored.records.run


def _voter(engine: Engine, caller: Caller, run_id: str, decision: Decision, actor: str | None) -> Voter:
    if decision.operation == "report":
        access.require_on_run(engine, caller, run_id, "report")
        by = named_actor(caller, decision.source or "") if caller.trusted else caller.actor
        return Voter(caller.user, by)
    own_name = actor is None or user_tag(actor) in caller.user.tags
    if decision.operation == "waive":
        access.require_on_run(engine, caller, run_id, "manage")
        if not (own_name or caller.trusted):
            raise Forbidden(f"A gate is waived in one's own name only; give '{caller.user.name}' as the actor")
    elif actor is None:
        access.require_on_run(engine, caller, run_id, "approve_gates")
    elif own_name:
        access.require_on_run(engine, caller, run_id, "approve_gates", "relay")
    else:
        access.require_on_run(engine, caller, run_id, "relay")
    if actor is None:
        return Voter(caller.user, caller.actor)
    by = named_actor(caller, actor)
    return Voter(caller.user, by) if own_name else _relayed(engine, caller, run_id, by)


def _relayed(engine: Engine, caller: Caller, run_id: str, by: Actor) -> Voter:
    now = engine.now()
    with engine.database.connect() as connection:
        user = find(StoredDirectory(connection, now), by.name)
        blind = user and "view" not in access.capabilities_on(connection, now, user, run_id)
        if blind and listings.revisions(connection, [run_id]):
            raise NotEligible(f"'{by.name}' may not see this run, and so cannot decide it")
    return Voter(user or User(by.name, known=False), by, None if caller.trusted else caller.user)
