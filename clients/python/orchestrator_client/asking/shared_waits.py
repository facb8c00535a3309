"""Lets any number of coroutines wait for answers over a few connections."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from orchestrator_client.answers import Answer, Answers
from orchestrator_client.errors import NotFound

# A long poll, which returns once any of its runs has ended.
Fetch = Callable[[list[str]], Awaitable[Answers]]

_RUNS_PER_POLL = 100
# Runs that arrive within this time go out in one poll.
_GATHER_SECONDS = 0.02
# A small poll is merged into a later one, but not before the server has had this long to answer it.
_UNDISTURBED_SECONDS = 1


@dataclass
class _Poll:
    run_ids: set[str]
    began: float


class SharedWaits:
    """For one client on one event loop."""

    _fetch: Fetch

    def __init__(self) -> None:
        self._waiting: dict[str, set[asyncio.Future[Answer]]] = {}
        self._polls: dict[asyncio.Task[None], _Poll] = {}
        self._next_round: asyncio.TimerHandle | None = None

    async def answer(self, run_id: str, fetch: Fetch) -> Answer:
        self._fetch = fetch
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(run_id, set()).add(future)
        self._plan_round()
        try:
            return await future
        finally:
            self._waiting[run_id].discard(future)
            if not self._waiting[run_id]:
                del self._waiting[run_id]
            if not self._waiting:
                for task in list(self._polls):
                    self._stop(task)

    def _plan_round(self) -> None:
        if self._next_round is None:
            self._next_round = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._start_polls)

    def _start_polls(self) -> None:
        self._next_round, now = None, asyncio.get_running_loop().time()
        if not self._unpolled():
            return
        for task, poll in list(self._polls.items()):
            if len(poll.run_ids) < _RUNS_PER_POLL / 2 and now - poll.began > _UNDISTURBED_SECONDS:
                self._stop(task)
        unpolled = self._unpolled()
        for start in range(0, len(unpolled), _RUNS_PER_POLL):
            run_ids = unpolled[start : start + _RUNS_PER_POLL]
            task = asyncio.create_task(self._poll(run_ids))
            self._polls[task] = _Poll(set(run_ids), now)
            task.add_done_callback(self._poll_ended)

    def _unpolled(self) -> list[str]:
        return sorted(set(self._waiting).difference(*(poll.run_ids for poll in self._polls.values())))

    def _stop(self, task: asyncio.Task[None]) -> None:
        del self._polls[task]
        task.cancel()

    def _poll_ended(self, task: asyncio.Task[None]) -> None:
        if self._polls.pop(task, None):
            self._plan_round()

    async def _poll(self, run_ids: list[str]) -> None:
        try:
            found = await self._fetch(run_ids)
        except Exception as error:
            for run_id in run_ids:
                for future in self._pending(run_id):
                    future.set_exception(error)
            return
        for answer in found.answers:
            for future in self._pending(answer.run_id):
                future.set_result(answer.model_copy(deep=True))
        for run_id in found.missing:
            for future in self._pending(run_id):
                future.set_exception(NotFound(f"There is no run '{run_id[:80]}' that this key may see"))

    def _pending(self, run_id: str) -> list[asyncio.Future[Answer]]:
        return [future for future in self._waiting.get(run_id, ()) if not future.done()]
