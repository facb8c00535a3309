"""Requests that wait on the server, holding no thread or database connection while they do."""

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from orchestrator.api import callers
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import answers
from orchestrator_client.answers import Answer


async def answer(request: Request, run_id: str, seconds: float) -> Answer:
    found = await progress(request, [run_id], seconds)
    if run_id in found.answers:
        return found.answers[run_id]
    return await run_in_threadpool(answers.one, request.app.state.engine, request.state.caller, run_id, found)


async def progress(request: Request, run_ids: Collection[str], seconds: float) -> answers.Progress:
    """Returns once one of the runs has ended or is gone, or the time is up."""
    engine, clock = request.app.state.engine, asyncio.get_running_loop().time
    deadline = clock() + seconds
    found = await run_in_threadpool(answers.progress, engine, request.state.caller, run_ids)
    while len(found.waiting) == len(run_ids) and (left := deadline - clock()) > 0:
        if not await unless_abandoned(request, request.app.state.watcher.any_moved(found.waiting, left)):
            break
        found = await run_in_threadpool(lambda: answers.progress(engine, caller_now(request), run_ids))
    return found


async def unless_abandoned(request: Request, waiting: Coroutine[Any, Any, bool]) -> bool:
    """What `waiting` gives, or False as soon as the client hangs up."""
    task, hangup = asyncio.create_task(waiting), asyncio.create_task(_hangup(request))
    try:
        await asyncio.wait([task, hangup], return_when=asyncio.FIRST_COMPLETED)
        return task.done() and task.result() and not hangup.done()
    finally:
        task.cancel()
        hangup.cancel()


def caller_now(request: Request) -> Caller:
    """A key may have been revoked during the wait. Reads the database."""
    return callers.identify(request, tokenless=request.state.caller.user.name)


async def _hangup(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
