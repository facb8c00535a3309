"""A signal, and the address at which it meets a waiting step. An early verdict is kept as a signal too."""

from dataclasses import dataclass

from orchestrator.core.gates.records import Decision
from orchestrator.core.run import Actor
from orchestrator.core.users import User
from orchestrator_client import values
from orchestrator_client.values import Json, JsonObject

# How the address of a signal, or of a verdict, begins.
SIGNAL = "signal"


@dataclass(frozen=True)
class Signal:
    id: str
    # For a verdict, the gate's id and the subject as JSON.
    name: str
    key: str
    sent_at: float
    expires_at: float
    by: Actor
    # False if it came by the broker, whose senders are no users and may reach any run.
    from_user: bool
    data: Json = None
    verdict: Decision | None = None


@dataclass(frozen=True)
class Offer:
    """A signal whose sender may reach the run to which it is offered."""

    signal: Signal
    sender: User


def address(name: str, key: str) -> str:
    return f"{SIGNAL}:{values.digest([name, key])}"


def verdict_address(gate_id: str, subject: JsonObject) -> str:
    return f"{SIGNAL}:{values.digest(['verdict', gate_id, subject])}"
