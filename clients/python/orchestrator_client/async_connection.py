"""The async client's connection. It is apart from the blocking one, because asyncio is slow to import."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import httpx2

from orchestrator_client.asking.shared_waits import SharedWaits

# Further calls wait in the client, where they cost nothing, and not in the server.
_CALLS_AT_ONCE = 16


@dataclass
class _OnLoop:
    http: httpx2.AsyncClient
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE))
    waits: SharedWaits = field(default_factory=SharedWaits)
    closer: AsyncGenerator[None, None] | None = None


class AsyncConnection:
    """Sockets belong to one event loop, so each loop that uses the client has its own."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options: dict[str, Any] = options | {"verify": httpx2.create_ssl_context(trust_env=options["trust_env"])}
        self._by_loop: dict[asyncio.AbstractEventLoop, _OnLoop] = {}

    @property
    def http(self) -> httpx2.AsyncClient:
        return self._here().http

    @property
    def waits(self) -> SharedWaits:
        return self._here().waits

    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        here = self._here()
        if here.closer is None:
            here.closer = self._close_with_loop(asyncio.get_running_loop())
            await anext(here.closer)
        async with nullcontext() if request.url.path.endswith("/api/answers") else here.slots:
            response = await here.http.send(request, stream=stream)
        if not response.is_success:
            await response.aread()
        return response

    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def events(self, response: httpx2.Response) -> AsyncIterator[str]:
        async for event in httpx2.EventSource(response, max_event_size=None):
            yield event.data

    async def release(self, response: httpx2.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _here(self) -> _OnLoop:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            self._by_loop[loop] = _OnLoop(httpx2.AsyncClient(**self.options))
        return self._by_loop[loop]

    async def _close_with_loop(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        """Closes the sockets when the loop shuts down. A loop's only hook for that is closing its async generators."""
        try:
            yield
        finally:
            await self._by_loop.pop(loop).http.aclose()
