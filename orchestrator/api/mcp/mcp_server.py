"""MCP over stateless Streamable HTTP, on the official SDK."""

from importlib.metadata import version
from typing import Any

from fastapi.concurrency import run_in_threadpool
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from orchestrator.api import errors
from orchestrator.api.mcp.mcp_tools import INSTRUCTIONS, TOOLS, Tool
from orchestrator_client import limits, values
from orchestrator_client.errors import OrchestratorError
from orchestrator_client.values import JsonObject

# `curl -d` calls its body a form. Whatever it is called, it can only be JSON here, and so is the answer.
_HEADERS = {b"content-type": b"application/json", b"accept": b"application/json, text/event-stream"}
# The SDK's check would refuse every public host name. We check Origin ourselves, and Host too if there is no token.
_ANY_HOST = TransportSecuritySettings(enable_dns_rebinding_protection=False)


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    """The caller must have been identified already."""
    # Read first, so that a body past the limit gets our refusal.
    unread: list[Message] = [{"type": "http.request", "body": await Request(scope, receive).body()}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    headers = [header for header in scope["headers"] if header[0] not in _HEADERS]
    # With no sessions there is nothing for a manager to keep between requests.
    manager = StreamableHTTPSessionManager(
        _server,
        json_response=True,
        stateless=True,
        security_settings=_ANY_HOST,
        max_request_body_size=limits.BODY_BYTES,
    )
    async with manager.run():
        await manager.handle_request({**scope, "headers": [*headers, *_HEADERS.items()]}, again, send)


def _describe(name: str, tool: type[Tool]) -> types.Tool:
    schema = tool.model_json_schema()
    return types.Tool(
        name=name,
        title=tool.title,
        description=" ".join(schema.pop("description").split()),
        input_schema=schema,
        output_schema=tool.answer.model_json_schema(mode="serialization"),
        # Starting a run counts as destructive too: it may replace another, and its steps may do anything.
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only,
            destructive_hint=not tool.read_only,
            idempotent_hint=tool.read_only,
            open_world_hint=not tool.read_only,
        ),
    )


async def _list_tools(_context: object, _params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=_described)


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    assert context.request is not None
    # The specification makes an unknown tool a protocol error, and any other failure a result for the model to read.
    if params.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"There is no tool '{params.name[:80]}'; choose from: {', '.join(TOOLS)}")
    try:
        answer = await _run(context.request, params.name, params.arguments or {})
    except OrchestratorError as error:
        return types.CallToolResult(content=[types.TextContent(text=f"{error.code}: {error.message}")], is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=values.dumps(answer))], structured_content=answer)


async def _run(request: Request, name: str, arguments: JsonObject) -> JsonObject:
    try:
        tool = await run_in_threadpool(TOOLS[name].model_validate, arguments)
    except ValidationError as error:
        raise errors.invalid(error.errors()) from None
    return await run_in_threadpool((await tool.call(request)).model_dump, mode="json")


_described = [_describe(name, tool) for name, tool in TOOLS.items()]
# The low-level server, since the high-level one coerces arguments and drops misspelt ones.
_server = Server(
    "orchestrator",
    version=version("gated-orchestrator"),
    instructions=INSTRUCTIONS,
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
)
