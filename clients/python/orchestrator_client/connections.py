"""The few operations in which the blocking client and the async one differ, and their blocking form."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Protocol

import httpx2

from orchestrator_client.errors import SetupError
from orchestrator_client.loopback import LOOPBACK

_DEV_URL = "http://127.0.0.1:8000"
_CONNECT_SECONDS = 5
# A thread that waits for an answer holds a connection, so a cap on connections would be one on waiting.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20)


class Connection(Protocol):
    options: dict[str, Any]

    @property
    def http(self) -> httpx2.Client | httpx2.AsyncClient: ...
    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response: ...
    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]: ...
    def events(self, response: httpx2.Response) -> AsyncIterator[str]: ...
    async def release(self, response: httpx2.Response) -> None: ...
    async def sleep(self, seconds: float) -> None: ...


class BlockingConnection:
    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self._http, self._process = httpx2.Client(**options), os.getpid()

    @property
    def http(self) -> httpx2.Client:
        """A forked process gets its own, or it would read its parent's answers."""
        if self._process != os.getpid():
            self._http, self._process = httpx2.Client(**self.options), os.getpid()
        return self._http

    async def send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        """The body of a refusal is read even if `stream` is set."""
        response = self.http.send(request, stream=stream)
        if not response.is_success:
            response.read()
        return response

    async def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def events(self, response: httpx2.Response) -> AsyncIterator[str]:
        for event in httpx2.EventSource(response, max_event_size=None):
            yield event.data

    async def release(self, response: httpx2.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def http_options(url: str | None, api_key: str | None, timeout: float) -> dict[str, Any]:
    """The arguments of an httpx client, with the environment's address and key as defaults."""
    base = _address(url or os.environ.get("ORCHESTRATOR_URL") or _DEV_URL)
    token = (os.environ.get("ORCHESTRATOR_API_KEY", "") if api_key is None else api_key).strip()
    if not (token.isascii() and token.isprintable()):
        raise SetupError("The API key has characters that no key has. Check ORCHESTRATOR_API_KEY.")
    return {
        "base_url": base,
        "headers": {"User-Agent": "orchestrator-client"} | ({"Authorization": f"Bearer {token}"} if token else {}),
        "timeout": httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
        "limits": _LIMITS,
        "trust_env": base.host not in LOOPBACK,  # A proxy cannot reach this machine's loopback address.
    }


def _address(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        parsed = httpx2.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and not parsed.userinfo and (parsed.port or 0) < 2**16:
            return parsed
    raise SetupError(f"The server's address (ORCHESTRATOR_URL) must be like {_DEV_URL}, with no password in it")
