"""The `set` tool."""

from orchestrator.tools.registry import tool
from orchestrator_client.values import Json, JsonObject


@tool(name="set")
def set_state(**params: Json) -> JsonObject:
    return params
