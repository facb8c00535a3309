"""Serves the address at which signals and waiting steps meet.

A step's wait commits first, and then it looks among the kept signals, under the address's lock. A new signal looks
among the waits under that same lock, and is kept if there is none. So whichever comes second finds the other.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from orchestrator.core import visibility
from orchestrator.core.families.commands import DiscardKept, LookForKept
from orchestrator.core.signals import kept
from orchestrator.core.signals.records import Offer, Signal
from orchestrator.core.users import User
from orchestrator.store.composition import run_commands, signals
from orchestrator.store.definitions import workflows
from orchestrator.store.identity.users import find_user
from orchestrator_client.errors import NotFound

if TYPE_CHECKING:
    from orchestrator.engine.engine import Engine, Unit


def serve(engine: "Engine", address: str) -> None:
    for _ in range(run_commands.AT_ONCE):
        with engine.unit(engine.now(), locked=True) as unit:
            run_commands.lock(unit.connection, address)
            if serve_next(unit, address) <= 1:
                return


def serve_next(unit: "Unit", address: str) -> int:
    """Offers the kept signals to the oldest step that has asked for them. Returns how many steps had asked.

    It serves only one, because a transaction may lock only one run.
    """
    connection = unit.connection
    waiting = run_commands.waiting(connection, address)
    looks = {key: each for key, each in waiting.items() if isinstance(each, LookForKept)}
    done = waiting.keys() - looks.keys()
    if times := [each.sent_until for each in waiting.values() if isinstance(each, DiscardKept)]:
        outdated = [each.id for each in signals.kept(connection, address, 0) if each.sent_at <= max(times)]
        if outdated:
            signals.stop_keeping(connection, outdated, unit.now)
    if looks:
        oldest = min(looks, key=lambda key: looks[key].since)
        _look(unit, address, looks[oldest])
        done.add(oldest)
    if done:
        run_commands.remove(connection, address, done)
    return len(looks)


def _look(unit: "Unit", address: str, look: LookForKept) -> None:
    def offers() -> Iterator[Offer]:
        for signal in signals.kept(unit.connection, address, look.since):
            if sender := _sender(unit.connection, signal, look.run_id):
                yield Offer(signal, sender)

    if next(offers(), None) is None:
        return  # Usually nothing is kept, and then the run need not be locked.
    with suppress(NotFound):  # The run has been erased.
        stored = unit.load(look.run_id, look.number)
        if taken := unit.apply(stored, lambda turn: kept.take_first(turn, look.number, offers())):
            signals.stop_keeping(unit.connection, [taken.id], unit.now, look.run_id)


def _sender(connection: Connection, signal: Signal, run_id: str) -> User | None:
    """As they are now. None if they have been disabled or have lost their role, or the run is hidden from them."""
    if not signal.from_user:
        return User(signal.by.name, kind="service", known=False)
    user = find_user(connection, signal.by.name)
    return user if user and not user.disabled and reaches(connection, user, run_id) else None


def reaches(connection: Connection, user: User, run_id: str) -> bool:
    """Whether the user's signals and verdicts may go to this run."""
    restrictions = workflows.of_run(connection, run_id)
    if restrictions is None or "report" not in user.capabilities:
        return False
    return visibility.admitted(user, visibility.strictest(user, restrictions.each))
