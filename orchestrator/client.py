"""The Python client, under the full distribution's name. `orchestrator_client` holds the code."""

from orchestrator_client.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
