"""Waits for runs to move. However many wait, there is one query at a time and no thread or connection each."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from fastapi.concurrency import run_in_threadpool

from orchestrator.engine.engine import Engine
from orchestrator.patches.uvicorn_shutdown import server_is_stopping
from orchestrator.store.lists import listings
from orchestrator_client.errors import Unavailable

# Polled, because PostgreSQL's NOTIFY serialises commits and does not pass through PgBouncer.
_POLL_SECONDS = 0.1
# The more runs are watched, the less often each is, so that watching takes a small share of the time at most.
_REST_PER_SECOND_OF_WORK = 30
_RUNS_PER_QUERY = 5_000


class Watcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: dict[str, dict[asyncio.Future[int | None], int]] = defaultdict(dict)
        self._polling: asyncio.Task[None] | None = None
        engine.on_run_end.append(self._ended_here)

    async def moved(self, run_id: str, revision: int, timeout: float) -> int | None:
        """Returns the run's revision once it differs from this one or the time is up, and None if the run is gone.

        Raises Unavailable once the server has been asked to stop, so that no wait holds it up.
        """
        try:
            return await self._first_move({run_id: revision}, timeout)
        except TimeoutError:
            return revision

    async def any_moved(self, revisions: Mapping[str, int], timeout: float) -> bool:
        """Whether one of the runs moved, or went, in that time."""
        with suppress(TimeoutError):
            await self._first_move(revisions, timeout)
            return True
        return False

    async def _first_move(self, revisions: Mapping[str, int], timeout: float) -> int | None:
        future: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        for run_id, revision in revisions.items():
            self._waiting[run_id][future] = revision
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            return await asyncio.wait_for(future, timeout)
        finally:
            for run_id in revisions:
                del self._waiting[run_id][future]
                if not self._waiting[run_id]:
                    del self._waiting[run_id]

    def _ended_here(self, run_id: str, revision: int) -> None:
        """Called on a command's thread. It saves waiting for the next poll."""
        if self._polling and run_id in self._waiting:
            with suppress(RuntimeError):  # The loop has closed.
                self._polling.get_loop().call_soon_threadsafe(self._wake, run_id, revision)

    def _wake(self, run_id: str, now_at: int | None) -> None:
        for future, revision in self._waiting.get(run_id, {}).items():
            if now_at != revision and not future.done():
                future.set_result(now_at)

    async def _poll(self) -> None:
        clock = asyncio.get_running_loop().time
        while run_ids := list(self._waiting):
            began = clock()
            with suppress(Unavailable):
                found = await run_in_threadpool(self._revisions, run_ids)
                for run_id in run_ids:
                    self._wake(run_id, found.get(run_id))
            if server_is_stopping():
                for future in (each for futures in self._waiting.values() for each in futures if not each.done()):
                    future.set_exception(Unavailable("The server is stopping. Try again shortly."))
            await asyncio.sleep(min(1, max(_POLL_SECONDS, (clock() - began) * _REST_PER_SECOND_OF_WORK)))

    def _revisions(self, run_ids: list[str]) -> dict[str, int]:
        found: dict[str, int] = {}
        remaining = iter(run_ids)
        with self._engine.database.connect() as connection:
            while some := list(islice(remaining, _RUNS_PER_QUERY)):
                found |= {run_id: revision for run_id, (revision, _) in listings.revisions(connection, some).items()}
        return found
