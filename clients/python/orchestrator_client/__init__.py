"""The Python client, and what the server shares with it: errors, models, limits, templates and expressions."""

from importlib import import_module
from typing import TYPE_CHECKING

from orchestrator_client.errors import OrchestratorError

__all__ = ["Answer", "AsyncClient", "Client", "OrchestratorError", "Rejected", "requires_approval", "verify"]

_MODULES = {
    "Answer": "answers",
    "Rejected": "answers",
    "AsyncClient": "client",
    "Client": "client",
    "requires_approval": "asking.decorator",
    "verify": "receipts.verification",
}

if TYPE_CHECKING:
    from orchestrator_client.answers import Answer, Rejected
    from orchestrator_client.asking.decorator import requires_approval
    from orchestrator_client.client import AsyncClient, Client
    from orchestrator_client.receipts.verification import verify
else:

    def __getattr__(name: str) -> object:
        """The server imports this package too, and should not pay for an HTTP client."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
