"""Approval workflows on Celery."""

from typing import TYPE_CHECKING

import orchestrator_client
from orchestrator.tools.registry import Context, tool
from orchestrator_client.errors import OrchestratorError, PermanentError

__all__ = [
    "Answer",
    "AsyncClient",
    "Client",
    "Context",
    "OrchestratorError",
    "PermanentError",
    "Rejected",
    "requires_approval",
    "tool",
    "verify",
]

if TYPE_CHECKING:
    from orchestrator_client import Answer, AsyncClient, Client, Rejected, requires_approval, verify
else:

    def __getattr__(name: str) -> object:
        """Tool modules import this package too, and should not pay for an HTTP client."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(orchestrator_client, name)
