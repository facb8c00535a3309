"""`requires_approval`: a function that runs only once a person has approved the call."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, wraps
from typing import Any, TypeVar, Unpack, cast

from orchestrator_client.answers import Answer, Rejected
from orchestrator_client.asking import fields as request_fields
from orchestrator_client.asking.fields import RequestFields
from orchestrator_client.asking.gated_function import GatedFunction, Options
from orchestrator_client.blocking import finish
from orchestrator_client.client import AsyncClient, Client, Methods
from orchestrator_client.errors import InvalidRequest, OrchestratorError

Function = TypeVar("Function", bound=Callable[..., Any])


def requires_approval(
    prompt: str | None = None,
    *,
    when: str | Callable[..., object] | None = None,
    hide: Sequence[str] = (),
    workflow: str | None = None,
    idempotency_key: str | Callable[..., object] | None = None,
    client: Client | AsyncClient | None = None,
    max_recoveries: int = 3,
    **fields: Unpack[RequestFields],
) -> Callable[[Function], Function]:
    """Makes each call wait for approval, and then run with the approved arguments. Otherwise it raises `Rejected`.

    `prompt` is a template over the arguments. A call for which `when`, an expression or a function of the arguments,
    is false runs at once. Arguments named in `hide` are neither sent nor shown. With an `idempotency_key`, a template
    or a function, a call that is repeated after a restart joins its earlier request.

    Beneath `@app.task`, the Celery task waits without holding a worker. `max_recoveries` is how often it may be
    started again after its worker died while running it.
    """
    if callable(prompt):
        raise InvalidRequest('requires_approval needs a prompt: write @requires_approval("Refund {amount}?")')
    if isinstance(hide, str):
        raise InvalidRequest(f"hide takes a list; write [{hide!r}]")
    sent = request_fields.as_json(prompt, workflow, fields)
    options = Options(prompt, workflow, when, tuple(hide), idempotency_key, max_recoveries, sent)

    def decorate(function: Function) -> Function:
        if any(kind.__module__.startswith("celery.") for kind in type(function).__mro__):
            raise InvalidRequest("Put @requires_approval below @app.task, next to the function")
        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(decorate(function.__func__)))
        gated = GatedFunction(function, options)
        wrapper = (_async_wrapper if inspect.iscoroutinefunction(function) else _blocking_wrapper)(gated, client)
        # Celery checks a sender's arguments against this, and does not follow `__wrapped__`.
        vars(wrapper)["__signature__"] = gated.signature
        return cast(Function, wrapper)

    return decorate


def _blocking_wrapper(gated: GatedFunction, given: Client | AsyncClient | None) -> Callable[..., Any]:
    def client() -> Client:
        return _client(Client, given)

    @wraps(gated.function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = gated.bind(args, kwargs)
        if as_task and (task := as_task.being_executed()):
            return as_task.execute(task, call)
        if gated.needs_approval(call.arguments):
            finish(_get_approval(gated, call, client()._async))
        return gated.function(*call.args, **call.kwargs)

    as_task = None
    if "celery" in sys.modules:  # Otherwise no task decorator can follow.
        from orchestrator_client.celery_tasks.gated_task import GatedTask

        as_task = GatedTask(gated, client, wrapper)
    return wrapper


def _async_wrapper(gated: GatedFunction, given: Client | AsyncClient | None) -> Callable[..., Any]:
    @wraps(gated.function)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = gated.bind(args, kwargs)
        if gated.needs_approval(call.arguments):
            await _get_approval(gated, call, _client(AsyncClient, given))
        return await gated.function(*call.args, **call.kwargs)

    return wrapper


async def _get_approval(gated: GatedFunction, call: inspect.BoundArguments, client: Methods) -> None:
    """Returns only if the call was approved, having put the approved values into it."""
    proposal, key = gated.proposal(call.arguments), gated.idempotency_key(call.arguments)
    answer = await client._make_request(gated.request(proposal), key)
    try:
        answer = await client._wait_for(answer, None)
    except BaseException as interruption:
        # Without a key no later call can join this request, so approving it would do nothing.
        if key is None and not isinstance(interruption, GeneratorExit):
            with suppress(OrchestratorError):
                await client.cancel(answer.run_id, "The caller stopped waiting")
        raise
    if not answer:
        raise Rejected.of(gated.name, answer, await _failure(client, answer))
    gated.approve(call, proposal, answer)


async def _failure(client: Methods, answer: Answer) -> str | None:
    with suppress(OrchestratorError):
        return (await client.get(answer.run_id)).error if answer.outcome == "failed" else None
    return None


_Kind = TypeVar("_Kind", Client, AsyncClient)


def _client(kind: type[_Kind], given: Client | AsyncClient | None) -> _Kind:
    """The given client, or one of the needed kind with its settings, or else with the environment's."""
    if isinstance(given, kind):
        return given
    environment = os.environ.get("ORCHESTRATOR_URL"), os.environ.get("ORCHESTRATOR_API_KEY"), 60, 3
    return cast(_Kind, _shared_client(cast(Any, kind), *(given._settings if given else environment)))


@lru_cache(16)
def _shared_client(kind: Any, url: str | None, api_key: str | None, timeout: float, retries: int) -> object:
    return kind(url, api_key, timeout=timeout, retries=retries)
