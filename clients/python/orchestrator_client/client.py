"""The Python clients. They mirror the REST routes, and raise their refusals as the classes of `errors`."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Self

import httpx2

from orchestrator_client.answers import Answer, Answers
from orchestrator_client.blocking import Blocking, finish
from orchestrator_client.connections import BlockingConnection, http_options
from orchestrator_client.methods.changes import ChangeMethods
from orchestrator_client.methods.files import FileMethods
from orchestrator_client.methods.gates import GateMethods
from orchestrator_client.methods.operations import OperationMethods
from orchestrator_client.methods.records import RecordMethods
from orchestrator_client.methods.requests import RequestMethods
from orchestrator_client.methods.signals import SignalMethods
from orchestrator_client.methods.users import UserMethods
from orchestrator_client.methods.workflows import WorkflowMethods

if TYPE_CHECKING:
    from orchestrator_client.async_connection import AsyncConnection

__all__ = ["AsyncClient", "Client"]


class Methods(
    WorkflowMethods,
    GateMethods,
    RequestMethods,
    SignalMethods,
    FileMethods,
    RecordMethods,
    UserMethods,
    OperationMethods,
    ChangeMethods,
):
    """Every method of the clients."""

    # Set on the instance that runs a `Client`'s methods.
    _blocking_client: "Client | None" = None

    @property
    def _settings(self) -> tuple[str, str, float, int]:
        """The address, key, timeout and retries, from which a client of the other kind can be made."""
        options = self._connection.options
        key = options["headers"].get("Authorization", "").removeprefix("Bearer ")
        return self.url, key, options["timeout"].read, self._retries


class Client(Methods, Blocking):
    """Threads may share one. Methods that list return iterators, which page by themselves."""

    _connection: BlockingConnection

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        """The defaults are ORCHESTRATOR_URL, or else `dev`'s address, and ORCHESTRATOR_API_KEY."""
        super().__init__(BlockingConnection(http_options(url, api_key, timeout)), retries)
        self._async = Methods(self._connection, retries)
        self._async._blocking_client = self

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


class AsyncClient(Methods):
    """`Client` for asyncio. Await its methods, and use `async for` on those that list."""

    _connection: "AsyncConnection"

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        """The defaults are as for `Client`."""
        from orchestrator_client.async_connection import AsyncConnection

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

    async def _next_answer(self, run_id: str, seconds: float) -> Answer:
        import asyncio

        try:
            async with asyncio.timeout(None if seconds == math.inf else seconds):
                return await self._connection.waits.answer(run_id, self._ended_among)
        except TimeoutError:
            return await self._answer_within(run_id, 0)

    async def _ended_among(self, run_ids: list[str]) -> Answers:
        found = await self.request("POST", "/api/answers", {"run_ids": run_ids, "wait": self._poll_seconds})
        return Answers.model_validate(found)
