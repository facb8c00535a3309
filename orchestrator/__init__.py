"""Approval workflows on Celery."""

from typing import TYPE_CHECKING

from orchestrator.tools.registry import Context, tool
from orchestrator_client.errors import OrchestratorError, PermanentError

__all__ = ["AsyncClient", "Client", "Context", "OrchestratorError", "PermanentError", "tool"]

if TYPE_CHECKING:
    from orchestrator_client.client import AsyncClient, Client
else:

    def __getattr__(name: str) -> object:
        """Tool modules import this package too, and should not pay for an HTTP client."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from orchestrator_client import client

        return getattr(client, name)
