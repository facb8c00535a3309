"""How the client talks to a server: retries that are safe, paging, and refusals as our errors."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import date
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel

from orchestrator_client import values
from orchestrator_client.blocking import call, iterator
from orchestrator_client.changes import CHANGE_HEADER
from orchestrator_client.connections import Connection
from orchestrator_client.errors import (
    AwaitsApproval,
    InvalidRequest,
    NotFound,
    OrchestratorError,
    SetupError,
    Unavailable,
)

Model = TypeVar("Model", bound=BaseModel)

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5
_PAGE_SIZE = 200
# Bad Gateway and Gateway Timeout: what a proxy answers when the server stops in the middle of a request.
_CUT_OFF_BEHIND_A_PROXY = (502, 504)
ERRORS_BY_CODE = {error.code: error for error in OrchestratorError.__subclasses__()}


class MayHaveArrived(Unavailable):
    """A try broke off after it was sent, so the server may have acted on it."""


class Transport:
    def __init__(self, connection: Connection, retries: int) -> None:
        self.url = str(connection.options["base_url"]).rstrip("/")
        self._connection = connection
        self._retries = retries

    @call
    async def request(
        self,
        method: str,
        route: str,
        json: Any = None,
        *,
        params: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Any:
        """Calls a route, such as `/api/runs`, and returns its JSON. Params that are None are left out.

        A request that may have arrived is sent again only if it is a GET or has an idempotency key.
        """
        response = await self._send(self._build(method, route, json, params, idempotency_key), stream=False)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise self._stranger(response) from None

    @iterator
    async def items(
        self, route: str, params: Mapping[str, Any] | None = None, *, limit: int | None = None
    ) -> AsyncIterator[Any]:
        """The JSON items of a list, up to `limit` of them. Pages are fetched as they are needed."""
        cursor = None
        while limit is None or limit > 0:
            paging = {"limit": min(limit or _PAGE_SIZE, _PAGE_SIZE), "cursor": cursor}
            page = await self.request("GET", route, params={**(params or {}), **paging})
            for item in page["items"]:
                yield item
            limit = None if limit is None else limit - len(page["items"])
            if (cursor := page["next_cursor"]) is None:
                return

    async def _list(
        self, model: type[Model], route: str, params: Mapping[str, Any] | None = None, *, limit: int | None = None
    ) -> AsyncIterator[Model]:
        async for item in self.items(route, params, limit=limit):
            yield model.model_validate(item)

    @asynccontextmanager
    async def _stream(self, route: str, params: Mapping[str, Any] | None = None) -> AsyncIterator[httpx2.Response]:
        response = await self._open(route, params)
        try:
            with self._breaks_reported():
                yield response
        finally:
            await self._connection.release(response)

    async def _open(self, route: str, params: Mapping[str, Any] | None) -> httpx2.Response:
        return await self._send(self._build("GET", route, None, params, None), stream=True)

    @contextmanager
    def _breaks_reported(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TransportError as error:
            raise Unavailable(f"The answer from {self.url} broke off ({_cause(error)}). Try again.") from None

    async def _download(self, route: str, params: Mapping[str, Any] | None = None) -> AsyncIterator[bytes]:
        async with self._stream(route, params) as response:
            async for chunk in self._connection.chunks(response):
                yield chunk

    def _build(
        self, method: str, route: str, json: Any, params: Mapping[str, Any] | None, key: str | None
    ) -> httpx2.Request:
        given = {name: value for name, value in (params or {}).items() if value is not None}
        query = {name: value.isoformat() if isinstance(value, date) else value for name, value in given.items()}
        try:
            for part in (json, query, route):
                values.check(part)
        except values.NotJson as fault:
            raise InvalidRequest(str(fault)) from None
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise InvalidRequest("An idempotency key must be printable ASCII, with no space at either end")
        headers = {"Idempotency-Key": key} if key else {}
        try:
            return self._connection.http.build_request(method, route, json=json, params=query or None, headers=headers)
        except httpx2.InvalidURL as error:
            raise InvalidRequest(f"The request cannot be sent: {error}") from None

    async def _send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        repeatable = request.method == "GET" or "Idempotency-Key" in request.headers
        attempt, broke_off = 0, False
        while True:
            try:
                response = await self._connection.send(request, stream=stream)
                if CHANGE_HEADER in response.headers:
                    raise AwaitsApproval.of(response.headers[CHANGE_HEADER])
                if response.is_success:
                    return response
                failure = self._refusal(response)
                broke_off |= response.status_code in _CUT_OFF_BEHIND_A_PROXY
                may_repeat = repeatable and isinstance(failure, Unavailable)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                remedy = "Start it with `orchestrator dev`, or set ORCHESTRATOR_URL to its address."
                failure, may_repeat = Unavailable(f"No server answers at {self.url} ({_cause(error)}). {remedy}"), True
            except httpx2.RequestError as error:
                broke_off = True
                remedy = "Try again." if request.method == "GET" else "Check whether the request took effect."
                failure, may_repeat = Unavailable(f"{self.url} gave no answer ({_cause(error)}). {remedy}"), repeatable
            if not may_repeat or attempt >= self._retries:
                raise MayHaveArrived(failure.message) if broke_off and isinstance(failure, Unavailable) else failure
            await self._connection.sleep(min(_FIRST_PAUSE_SECONDS * 3**attempt, _LONGEST_PAUSE_SECONDS))
            attempt += 1

    def _refusal(self, response: httpx2.Response) -> OrchestratorError:
        with suppress(ValueError, LookupError, TypeError):
            error = response.json()["error"]
            return ERRORS_BY_CODE.get(error["code"], OrchestratorError)(error["message"], error.get("details"))
        if response.is_server_error:  # From a proxy, most likely.
            return Unavailable(f"{self.url} answered {response.status_code} {response.reason_phrase}. Try again.")
        return self._stranger(response)

    def _stranger(self, response: httpx2.Response) -> SetupError:
        answer = f"{response.status_code} {response.reason_phrase}"
        return SetupError(f"{self.url} does not answer as Orchestrator does ({answer}). Check ORCHESTRATOR_URL.")


def segment(identifier: str) -> str:
    """An id or a name as one part of a route, so that it cannot lead to another."""
    if "/" in identifier or identifier in ("", ".", ".."):
        raise NotFound(f"Nothing has the id or name {identifier[:80]!r}")
    return quote(values.storable(identifier), safe="")


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__
