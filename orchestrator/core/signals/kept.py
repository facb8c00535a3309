"""Gives a step that has begun to wait a signal or verdict that arrived earlier."""

from collections.abc import Iterable
from dataclasses import replace

from orchestrator.core.gates import decisions, ladder
from orchestrator.core.run import activation_id
from orchestrator.core.signals import waits
from orchestrator.core.signals.records import Offer, Signal
from orchestrator.core.turn import Turn
from orchestrator_client.errors import GateClosed, InvalidRequest


def take_first(turn: Turn, number: int, offers: Iterable[Offer]) -> Signal | None:
    """Gives the step the first signal whose data fits, and returns it. None if none fits, or the step has ended."""
    for offer in offers:
        try:
            taken = _take_verdict(turn, number, offer) if offer.signal.verdict else _take_signal(turn, number, offer)
        except InvalidRequest:
            continue
        return offer.signal if taken else None
    return None


def _take_signal(turn: Turn, number: int, offer: Offer) -> bool:
    if wait := waits.open_wait(turn, number):
        waits.take(turn, wait, offer.signal)
    return wait is not None


def _take_verdict(turn: Turn, number: int, offer: Offer) -> bool:
    assert offer.signal.verdict
    ladder.fire_due(turn)
    # A verdict that came since the gate opened is newer than the kept one, which is then ignored.
    if turn.records.gates.get(number) is None or turn.records.decisions.where(number=number):
        return False
    verdict = replace(offer.signal.verdict, activation_id=activation_id(turn.run.id, number))
    try:
        decisions.decide(turn, decisions.Voter(offer.sender, offer.signal.by), verdict, number)
    except GateClosed:  # A run above this one has stopped.
        return False
    return True
