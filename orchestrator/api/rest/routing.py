"""What every REST route shares: the caller is authenticated first, and a body must be storable JSON."""

from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response, params
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from starlette.exceptions import HTTPException

from orchestrator.api import callers
from orchestrator.api.errors import Refusal
from orchestrator.definition.checks.faults import nearest, quoted
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator_client import limits, values
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.models import Item


class Body(BaseModel):
    """A misspelt field is refused, not ignored, and nothing is coerced: `"yes"` is not true."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    _few_fields = model_validator(mode="before")(values.few_fields)


# Only a list's first fault is named, since it may have millions.
Items = Annotated[list[Item], Field(fail_fast=True)]


# Parsing a body this small takes less time than handing it to a thread.
_SMALL_BODY_BYTES = 4_096


class _JsonRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        try:
            return values.parse(body) if len(body) <= _SMALL_BODY_BYTES else await run_in_threadpool(values.parse, body)
        except values.NotJson as fault:
            raise InvalidRequest(f"The request's body is refused: {fault}") from None


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [each.alias for each in get_flat_params(self.dependant) if isinstance(each.field_info, params.Query)]
        uses_as_caller = any(each.call is _as_caller for each in self.dependant.dependencies)

        async def authenticated(request: Request) -> Response:
            if not (uses_as_caller and _has_small_body(request)):
                await run_in_threadpool(_identified, request)
            if "cursor" in known:
                _check_filters(request, known)
            # `curl -d` calls its body a form. Whatever it is called, a body that FastAPI reads can only be JSON here.
            request.state.content_type = request.headers.get("content-type", "")
            headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            try:
                return await handle(_JsonRequest(request.scope, request.receive))
            except (RequestValidationError, HTTPException):
                await run_in_threadpool(_identified, request)  # A stranger is not told what else is wrong.
                raise

        return authenticated


def _identified(request: Request) -> Caller:
    if not hasattr(request.state, "caller"):
        request.state.caller = callers.identify(request)
    caller: Caller = request.state.caller
    return caller


def _has_small_body(request: Request) -> bool:
    length = request.headers.get("content-length")
    return length is not None and int(length) <= _SMALL_BODY_BYTES and "transfer-encoding" not in request.headers


def _check_filters(request: Request, known: list[str]) -> None:
    """A list that ignored a misspelt filter would give everything. A cache buster such as `_=1` is let through."""
    for name in request.query_params:
        if name not in known and not name.startswith("_"):
            hint = nearest(name, known) or "."
            raise InvalidRequest(f"This list has no parameter {quoted(name)}{hint} It takes {', '.join(known)}.")


def router(tag: str, prefix: str = "/api") -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_Route,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # For the OpenAPI document.
        responses={status: {"model": Refusal, "description": "Refused"} for status in ("4XX", 503)},
    )


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


_RunAsCaller = Callable[[Callable[[Caller], Response]], Awaitable[Response]]


async def _as_caller(request: Request) -> _RunAsCaller:
    return lambda command: run_in_threadpool(lambda: command(_identified(request)))


# In place of `TheCaller`, for the busiest routes: the key is checked and the command is run in one visit to a thread.
AsCaller = Annotated[_RunAsCaller, Depends(_as_caller)]
TheEngine = Annotated[Engine, Depends(_engine)]
TheCaller = Annotated[Caller, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE_SIZE)]
IdempotencyKey = Annotated[str | None, Header(min_length=1, description="Makes a retry of this request safe.")]
PAGE = limits.DEFAULT_PAGE_SIZE
# A time with no zone is in UTC.
Moment = Annotated[datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))]
