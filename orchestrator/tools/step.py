"""One attempt at a work node, and how it fails."""

from dataclasses import dataclass

from orchestrator.core.graph.work import CHANGED_REQUEST
from orchestrator.definition.model.nodes import WorkConfig
from orchestrator.tools.registry import Context
from orchestrator_client.values import JsonObject

# A key of a step's inserts. It holds the headers that pass the run's trace on, if it is traced.
TRACE_HEADERS = "$trace_headers"


class StepError(Exception):
    """A failed attempt. If it is `permanent`, trying again cannot help.

    `retry_after` is how many seconds the service asked us to wait before the next attempt.
    """

    def __init__(self, message: str, permanent: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.permanent = permanent
        self.retry_after = retry_after


@dataclass(frozen=True)
class Step:
    """What a built-in tool receives in a parameter annotated `Step`, to tell the author's text from inserted text."""

    config: WorkConfig
    inserts: JsonObject
    context: Context

    @property
    def request_key(self) -> str:
        """The idempotency key to send to a service, which would refuse the same key with a different request."""
        suffix = self.inserts.get(CHANGED_REQUEST)
        return f"{self.context.idempotency_key}-{suffix}" if suffix else self.context.idempotency_key
