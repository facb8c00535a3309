"""Adds MCP and the control protocol to the application."""

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pydantic_core
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.api import callers
from orchestrator.api.control import jsonrpc
from orchestrator.api.control.control_socket import ControlSocket
from orchestrator.api.control.methods import Client, Control
from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import TheCaller
from orchestrator.engine.identity.access import Caller
from orchestrator_client.errors import Forbidden, Unavailable
from orchestrator_client.loopback import LOOPBACK
from orchestrator_client.values import Json

# Each waiting bridge is an open file, and shells commonly allow 1,024 or fewer.
_OPEN_FILES = 10_240

_router = routing.router("Protocols")


def install(app: FastAPI, control_socket: Path | None) -> None:
    app.state.control = Control(app.state.engine, app.state.watcher)
    app.state.control_socket = ControlSocket(control_socket) if control_socket else None
    app.include_router(_router)
    # A route and not a mount, which would answer its own path with a redirect.
    app.add_route("/api/mcp", _Mcp(), methods=["POST"], include_in_schema=False)  # type: ignore[arg-type]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    _allow_many_connections()
    owner = Caller.system("socket")
    call = partial(app.state.control.call, Client(owner, lambda: owner))
    async with app.state.control_socket.serving(call) if app.state.control_socket else nullcontext():
        yield


def _allow_many_connections() -> None:
    now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _OPEN_FILES)
    if 0 <= now < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


@_router.post("/rpc", include_in_schema=False)
async def rpc(request: Request, caller: TheCaller) -> Response:
    call = partial(request.app.state.control.call, Client(caller, partial(callers.identify, request)))
    message = jsonrpc.read(await request.body())
    reply = await (
        _while_connected(request, message, call) if jsonrpc.waits(message) else jsonrpc.answer(message, call)
    )
    return Response(pydantic_core.to_json(reply), media_type="application/json") if reply else Response(status_code=204)


async def _while_connected(request: Request, message: Json, call: jsonrpc.Call) -> Json:
    """A wait is dropped when its client goes."""
    answering = asyncio.create_task(jsonrpc.answer(message, call))
    leaving = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        return answering.result() if answering.done() else None
    except asyncio.CancelledError:  # The wind-up is over, and a slow database kept the watcher from saying so.
        raise Unavailable("The server is stopping. Try again shortly.") from None
    finally:
        answering.cancel()
        leaving.cancel()


def _check_origin(request: Request) -> None:
    """MCP requires this against DNS rebinding, where the Origin matches the Host, so only a loopback Host counts."""
    public = urlsplit(request.app.state.engine.settings.public_url.lower())
    default_port = ":443" if public.scheme == "https" else ":80"
    allowed = {f"{public.scheme}://{public.netloc.removesuffix(default_port)}"}
    if request.url.hostname in LOOPBACK:
        allowed.add(f"{request.url.scheme}://{request.url.netloc}")
    if "origin" in request.headers and request.headers["origin"].lower() not in allowed:
        raise Forbidden("MCP answers no web page from another site. The Origin must be ORCHESTRATOR_PUBLIC_URL's.")


class _Mcp:
    """The SDK takes as long to import as all the rest of the server, so that is left to the first request."""

    def __init__(self) -> None:
        self._serve: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        _check_origin(request)
        request.state.caller = await run_in_threadpool(callers.identify, request, callers.LOCAL_AGENT)
        self._serve = self._serve or await run_in_threadpool(self._load)
        await self._serve(scope, receive, send)

    @staticmethod
    def _load() -> ASGIApp:
        from orchestrator.api.mcp import mcp_server

        return mcp_server.serve
