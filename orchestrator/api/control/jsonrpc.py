"""JSON-RPC 2.0: requests, notifications and batches, on any transport."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import pydantic_core

from orchestrator_client import limits, values
from orchestrator_client.errors import OrchestratorError
from orchestrator_client.values import Json, JsonObject

PARSE_ERROR, INVALID_REQUEST, NO_SUCH_METHOD, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
REFUSED = -32000
# A batch's replies are held together in memory, and each may be as large as a run.
_LARGEST_BATCH = 100
# Requests are handled in order, except that later ones do not wait for this method to return.
WAIT = "workflow.wait"

Call = Callable[[str, Json], Awaitable[Json]]

log = logging.getLogger(__name__)


class Fault(Exception):
    """One of JSON-RPC's standard errors."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def read(text: bytes) -> Json | Fault:
    try:
        return json.loads(text)
    except RecursionError:
        return Fault(PARSE_ERROR, f"The message is nested deeper than the limit of {limits.NESTING} levels")
    except ValueError as error:
        return Fault(PARSE_ERROR, f"The message is not valid JSON: {error}")


def waits(message: Json) -> bool:
    requests = message if isinstance(message, list) else [message]
    return any(isinstance(each, dict) and each.get("method") == WAIT for each in requests)


async def answer(message: Json | Fault, call: Call) -> Json:
    """The reply to what `read` gave, or None if that held only notifications."""
    if isinstance(message, Fault):
        return _failure(None, message)
    if not isinstance(message, list):
        return await _answer_one(message, call)
    if not 1 <= len(message) <= _LARGEST_BATCH:
        return _failure(None, Fault(INVALID_REQUEST, f"A batch holds from 1 to {_LARGEST_BATCH} requests"))
    replies = []
    async with asyncio.TaskGroup() as group:
        for request in message:
            replies.append(group.create_task(_answer_one(request, call)))
            if not waits(request):
                await replies[-1]
    return [reply.result() for reply in replies if reply.result()] or None


def refuse_unread(beginning: bytes, error: OrchestratorError) -> JsonObject:
    """Refuses a request from its first bytes. Most clients write the id before the params, so it is usually there."""
    request = None
    with suppress(ValueError):
        request = pydantic_core.from_json(beginning, allow_partial=True)
    return _failure(_id_of(request), error)


async def _answer_one(request: Json, call: Call) -> JsonObject | None:
    request_id = _id_of(request)
    if not (
        isinstance(request, dict)
        and request.get("jsonrpc") == "2.0"
        and isinstance(request.get("method"), str)
        and request.get("id") is request_id
    ):
        shape = 'A request is {"jsonrpc": "2.0", "id": text or a number, "method": text, "params": {...}}'
        return _failure(request_id, Fault(INVALID_REQUEST, shape))
    try:
        reply = {"jsonrpc": "2.0", "id": request_id, "result": await call(request["method"], request.get("params"))}
    except (Fault, OrchestratorError) as error:
        reply = _failure(request_id, error)
    except Exception:
        log.exception("The method %.80r failed", request["method"])
        reply = _failure(request_id, Fault(INTERNAL_ERROR, "The server failed; its log has the cause"))
    return reply if "id" in request else None


def _id_of(request: Json) -> Json:
    """The request's id, or None if it has none that can be sent back unchanged."""
    if isinstance(request, dict) and type(request.get("id")) in (str, int, float):
        with suppress(values.NotJson):
            values.check(request["id"])
            return request["id"]
    return None


def _failure(request_id: Json, error: Fault | OrchestratorError) -> JsonObject:
    described: JsonObject = {"code": REFUSED, "message": values.storable(str(error))}
    if isinstance(error, Fault):
        described["code"] = error.code
    else:
        described["data"] = {"code": error.code} | ({} if error.details is None else {"details": error.details})
    return {"jsonrpc": "2.0", "id": request_id, "error": described}
