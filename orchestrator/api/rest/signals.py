"""Routes for signals."""

from typing import Any

from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import PAGE, Body, IdempotencyKey, Limit, TheCaller, TheEngine
from orchestrator.engine.commands import signals
from orchestrator_client.durations import PositiveSeconds
from orchestrator_client.models import KeptSignal, Page, SentSignal

router = routing.router("Signals")


class SignalRequest(Body):
    name: str
    key: str | int | float
    """Says which run is meant. It is compared as text, so 7 and "7" are the same key."""
    data: Any = None
    """The waiting step's output."""
    ttl_seconds: PositiveSeconds | None = None
    """How long the signal is kept if no step waits for it. Default: 7 days."""

    def submit(self, engine: TheEngine, caller: TheCaller, idempotency_key: str | None) -> SentSignal:
        return signals.send(
            engine,
            caller,
            self.name,
            self.key,
            self.data,
            ttl_seconds=self.ttl_seconds,
            idempotency_key=idempotency_key,
        )


@router.post("/signals", status_code=202)
def send_signal(
    engine: TheEngine, caller: TheCaller, body: SignalRequest, idempotency_key: IdempotencyKey = None
) -> SentSignal:
    """Gives a signal to the step that has waited longest for it. If none waits, it is kept for the first that does."""
    return body.submit(engine, caller, idempotency_key)


@router.get("/signals")
def list_kept_signals(
    engine: TheEngine, caller: TheCaller, limit: Limit = PAGE, cursor: str | None = None
) -> Page[KeptSignal]:
    """The signals and verdicts that no step has taken yet, oldest first, without their data."""
    return signals.kept(engine, caller, limit, cursor)


@router.delete("/signals/{signal_id}", status_code=204)
def discard_signal(engine: TheEngine, caller: TheCaller, signal_id: str) -> None:
    """Erases a kept signal or verdict, so that no step takes it."""
    signals.discard(engine, caller, signal_id)
