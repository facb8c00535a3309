"""The Python clients. They mirror the REST routes, and raise their refusals as the classes of `errors`."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, Self

import httpx2

from orchestrator_client.blocking import Blocking, finish
from orchestrator_client.connections import AsyncConnection, BlockingConnection, http_options
from orchestrator_client.methods.gates import GateMethods
from orchestrator_client.methods.operations import OperationMethods
from orchestrator_client.methods.records import RecordMethods
from orchestrator_client.methods.users import UserMethods
from orchestrator_client.methods.workflows import WorkflowMethods

__all__ = ["AsyncClient", "Client"]


class _Methods(
    WorkflowMethods,
    GateMethods,
    RecordMethods,
    UserMethods,
    OperationMethods,
):
    """Every method of the clients."""


class Client(_Methods, Blocking):
    """Threads may share one. Methods that list return iterators, which page by themselves."""

    _connection: BlockingConnection

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        """The defaults are ORCHESTRATOR_URL, or else `dev`'s address, and ORCHESTRATOR_API_KEY."""
        super().__init__(BlockingConnection(http_options(url, api_key, timeout)), retries)
        self._async = _Methods(self._connection, retries)

    @contextmanager
    def stream(self, route: str, params: Mapping[str, Any] | None = None) -> Iterator[httpx2.Response]:
        """A GET whose body is read bit by bit."""
        response = finish(self._open(route, params))
        try:
            with self._breaks_reported():
                yield response
        finally:
            response.close()

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Methods):
    """`Client` for asyncio. Await its methods, and use `async for` on those that list."""

    _connection: AsyncConnection

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        """The defaults are as for `Client`."""
        super().__init__(AsyncConnection(http_options(url, api_key, timeout)), retries)

    def stream(
        self, route: str, params: Mapping[str, Any] | None = None
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        """A GET whose body is read bit by bit."""
        return self._stream(route, params)

    async def close(self) -> None:
        await self._connection.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
