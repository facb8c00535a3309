"""What became of a request that a page once showed."""

import re
from dataclasses import dataclass

from orchestrator.alerts.delivery import personal_messages
from orchestrator.alerts.delivery.personal_messages import NotAnswerable
from orchestrator.core.gates.gate_stage import GateStage
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller

# `ACTIVATION:STAGE:1` if the page listed the request as waiting for the reader, and else `ACTIVATION:STAGE:0`.
_KEY = re.compile(r"(\w{1,100})-(\d{1,9}):(\d{1,9}):([01])", re.ASCII)


@dataclass(frozen=True)
class Ending:
    why: str
    # The run was erased, or is hidden from the reader.
    gone: bool = False

    @property
    def tone(self) -> str:
        return "good" if self.why.startswith(("Approved", "You approved")) else "warn"


def of_activation(engine: Engine, caller: Caller, activation: str) -> Ending | None:
    return of_key(engine, caller, f"{activation}:0:0")


def of_key(engine: Engine, caller: Caller, key: str) -> Ending | None:
    """None if the request is still as the page showed it."""
    parts = _KEY.fullmatch(key)
    if not (parts and caller.key_allows("view")):
        return Ending(personal_messages.UNAVAILABLE, gone=True)
    status = personal_messages.current_status(engine, caller, GateStage(parts[1], int(parts[2]), int(parts[3])))
    if not isinstance(status, NotAnswerable) or (status.stage_is_open and parts[4] == "0"):
        return None
    return Ending(status.why, gone=status.why == personal_messages.UNAVAILABLE)
