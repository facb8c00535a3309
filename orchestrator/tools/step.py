"""One attempt at a work node, and how it fails."""

from dataclasses import dataclass

from orchestrator.definition.model.nodes import WorkConfig
from orchestrator.tools.registry import Context
from orchestrator_client.values import JsonObject


class StepError(Exception):
    """A failed attempt. If it is `permanent`, trying again cannot help."""

    def __init__(self, message: str, permanent: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.permanent = permanent


@dataclass(frozen=True)
class Step:
    """What a built-in tool receives in a parameter annotated `Step`, to tell the author's text from inserted text."""

    config: WorkConfig
    inserts: JsonObject
    context: Context
