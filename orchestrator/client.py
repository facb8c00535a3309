"""The Python client, under the full distribution's name. `orchestrator_client` holds the code."""

from orchestrator_client.client import Client

__all__ = ["Client"]
