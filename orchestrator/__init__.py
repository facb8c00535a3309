"""Approval workflows on Celery."""

from typing import TYPE_CHECKING

from orchestrator.tools.registry import Context, tool
from orchestrator_client.errors import OrchestratorError, PermanentError

__all__ = ["Client", "Context", "OrchestratorError", "PermanentError", "tool"]

if TYPE_CHECKING:
    from orchestrator_client.client import Client
else:

    def __getattr__(name: str) -> object:
        """Tool modules import this package too, and should not pay for an HTTP client."""
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from orchestrator_client.client import Client

        return Client
