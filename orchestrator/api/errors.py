"""Every refusal, as `{"error": {"code", "message", "details"}}`."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest, OrchestratorError, Unauthenticated

_FAULTS_IN_A_MESSAGE = 10


class Problem(BaseModel):
    code: str
    message: str
    details: Any = None


class Refusal(BaseModel):
    error: Problem


def refusal(error: OrchestratorError) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else None
    return _response(error.status, Problem(code=error.code, message=error.message, details=error.details), headers)


def invalid(faults: Any) -> InvalidRequest:
    """From pydantic's list of errors."""
    described = [
        f"{'.'.join(str(part)[:80] for part in fault['loc'])}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in faults[:_FAULTS_IN_A_MESSAGE]
    ]
    return InvalidRequest(values.storable("; ".join(described)))


def install(app: FastAPI) -> None:
    @app.exception_handler(OrchestratorError)
    async def ours(_request: Request, error: OrchestratorError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_request: Request, error: RequestValidationError) -> Response:
        return refusal(invalid(error.errors()))

    @app.exception_handler(ClientDisconnect)
    async def cut_short(_request: Request, _error: ClientDisconnect) -> Response:
        """Nobody reads this answer. It keeps a client that left from being logged as the server's fault."""
        return refusal(InvalidRequest("The request ended before its body did"))

    @app.exception_handler(Exception)
    async def unexpected(_request: Request, _error: Exception) -> Response:
        """Starlette raises it again afterwards, and so it reaches the log."""
        return refusal(OrchestratorError("The server met a fault of its own. Its log has the cause."))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, OrchestratorError):  # FastAPI wraps what reading a body raises.
            return refusal(error.__cause__)
        code = "not_found" if error.status_code == 404 else "invalid_request"
        message = f"{error.detail}: {request.method} {request.url.path[:200]}. The routes are at /openapi.json."
        return _response(error.status_code, Problem(code=code, message=message), error.headers)


def _response(status: int, problem: Problem, headers: Any) -> Response:
    body = Refusal(error=problem).model_dump_json(exclude_none=True)
    return Response(body, status, headers, media_type="application/json")
