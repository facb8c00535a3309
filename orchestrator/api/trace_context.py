"""Lets a run that a request starts join the caller's trace. It is installed only if traces are on."""

from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

if TYPE_CHECKING:
    from orchestrator.engine.traces.spans import Tracer


class TraceContext:
    def __init__(self, app: ASGIApp, tracer: "Tracer") -> None:
        self.app, self._tracer = app, tracer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._tracer.joined(Headers(scope=scope) if scope["type"] == "http" else {}):
            await self.app(scope, receive, send)
