"""Carries out the commands that runs send each other. Beat's sweep calls it too, for whatever was left or lost."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from sqlalchemy.exc import IntegrityError

from orchestrator.core import lifecycle
from orchestrator.core.families import concurrency, receiving
from orchestrator.core.families.commands import Replace, Sent, Start
from orchestrator.core.run import Run
from orchestrator.core.signals.records import SIGNAL
from orchestrator.core.turn import Turn
from orchestrator.definition.model.workflow import saved_id
from orchestrator.engine import signal_addresses
from orchestrator.store import lock_waits, tables
from orchestrator.store.composition import run_commands
from orchestrator.store.composition.tickets import StoredLine
from orchestrator.store.runs import starts
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client.errors import InvalidRequest, NotFound, Unavailable

if TYPE_CHECKING:
    from orchestrator.engine.engine import Engine, Unit

log = logging.getLogger(__name__)

# After a commit, at most this many addresses are served, so that the caller is not kept waiting. Beat does the rest.
_AFTER_A_COMMIT = 120
_RETRY_SECONDS = 1
_RETRY_BROKEN_SECONDS = 30
# Long enough for one of our own commands to finish with a run. After a few failures, a delivery waits for no lock.
_LOCK_WAIT_SECONDS = 0.25
_MOST_WAITS = 3


# An address. For a run that does not exist yet, also the id of its `Start` command and the command, to save a read.
Delivery = tuple[str, tuple[str, Start] | None]
# What `carry_out` has still to serve in this thread. A commit during it adds to this, instead of recursing.
_deliveries: ContextVar[dict[str, tuple[str, Start] | None] | None] = ContextVar("deliveries", default=None)


def deliveries(sent: Iterable[Sent], ids: Iterable[str]) -> list[Delivery]:
    return [
        (each.to, (command_id, each.command) if isinstance(each.command, Start) else None)
        for each, command_id in zip(sent, ids, strict=True)
        if not each.in_bulk
    ]


def carry_out(engine: "Engine", new: Iterable[Delivery], most: int = _AFTER_A_COMMIT) -> int:
    """Returns how many addresses it served. It never raises, since the sender's own command has succeeded."""
    under_way = _deliveries.get()
    waiting = {} if under_way is None else under_way
    for address, start in new:
        # With more than one command for an address, they are all read from the database.
        waiting[address] = None if address in waiting else start
    if under_way is not None:
        return 0
    token, tried, served = _deliveries.set(waiting), 0, 0
    try:
        while waiting and tried < most:
            address, lock_wait = next(iter(waiting)), _LOCK_WAIT_SECONDS if tried - served < _MOST_WAITS else 0
            served += _serve_isolated(engine, address, waiting.pop(address), lock_wait)
            tried += 1
    except Unavailable as error:
        log.warning("Commands between runs wait for beat: %s", error.message)
    finally:
        _deliveries.reset(token)
    return served


def _serve_isolated(engine: "Engine", address: str, start: tuple[str, Start] | None, lock_wait: float) -> bool:
    """Raises only if the whole database is unavailable. Commands that fail are postponed."""
    try:
        with lock_waits.at_most(lock_wait):
            if start:
                _start_child(engine, address, *start)
            elif address.startswith(f"{SIGNAL}:"):
                signal_addresses.serve(engine, address)
            elif address.startswith(f"{concurrency.LINE}:"):
                _serve_line(engine, address)
            else:
                _serve_run(engine, address)
    except lock_waits.Locked:
        wait = _RETRY_SECONDS
    except Unavailable:
        engine.database.ping()
        wait = _RETRY_SECONDS
    except Exception:
        log.exception("A command could not be carried out; other runs go on", extra={"run_id": address})
        wait = _RETRY_BROKEN_SECONDS
    else:
        return True
    with engine.database.connect() as connection:
        run_commands.postpone(connection, address, engine.now() + wait)
    return False


def _serve_run(engine: "Engine", run_id: str) -> None:
    def command(turn: Turn) -> None:
        # Read after the run, so that the run's revision guards these too.
        receiving.receive(turn, turn.relatives.commands_for(run_id))

    try:
        engine.change(run_id, command)
    except NotFound:
        with engine.database.connect() as connection:
            waiting = run_commands.waiting(connection, run_id)
            start = next(((key, each) for key, each in waiting.items() if isinstance(each, Start)), None)
            if start is None:  # It was erased, or else has just been started, in which case `remove` does nothing.
                run_commands.remove(connection, run_id, waiting)
                return
        _start_child(engine, run_id, *start)
        if len(waiting) > 1:
            carry_out(engine, [(run_id, None)])


def _start_child(engine: "Engine", run_id: str, command_id: str, start: Start) -> None:
    now = engine.now()
    run = receiving.new_child(run_id, start, now)
    with engine.database.connect() as connection:
        graph = engine.graph(connection, run.workflow_id, run.version)

    def command(turn: Turn) -> None:
        turn.received.append(command_id)
        receiving.begin_child(turn, start)

    governing = sorted({*start.parent.workflow_ids, saved_id(run.workflow_id)})
    lineage = [{"run_id": run_id, "workflow_id": each, "root_id": start.parent.root_id} for each in governing]
    replacement_key = None
    with suppress(InvalidRequest):  # `begin_child` meets the same fault, and fails the run with it.
        replacement_key = lifecycle.replacement_key(graph, start.input)
    try:
        with engine.unit(now, locked=replacement_key is not None) as unit:
            unit.apply(StoredRun(run), command, starts.row(run, start.input), {tables.lineage: lineage})
            replace_earlier(unit, run, replacement_key)
    except IntegrityError:
        with engine.database.connect() as connection:
            if StoredRun.load(connection, run_id) is None:  # Otherwise another process was first.
                raise


def _serve_line(engine: "Engine", address: str) -> None:
    with engine.unit(engine.now(), locked=True) as unit:
        run_commands.lock(unit.connection, address)
        if waiting := run_commands.waiting(unit.connection, address):
            answers = concurrency.serve(StoredLine(unit.connection, address), waiting.values())
            run_commands.remove(unit.connection, address, waiting)
            _send(unit, answers)


def replace_earlier(unit: "Unit", run: Run, replacement_key: str | None) -> None:
    """Tells the workflow's last run with this `replace_waiting` key that the new run replaces it."""
    if replacement_key and (earlier := starts.succeed(unit.connection, run.workflow_id, replacement_key, run.id)):
        _send(unit, [Sent(earlier, Replace(run.id))])


def _send(unit: "Unit", sent: list[Sent]) -> None:
    """Sends commands from outside any run's turn. They commit with the unit, and are carried out after it."""
    rows = run_commands.rows(unit.engine.new_id(unit.now), sent, unit.now)
    run_commands.add(unit.connection, rows)
    unit.deliveries += deliveries(sent, (row["command_id"] for row in rows))
