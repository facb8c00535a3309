"""The client's methods for starting, following and changing runs."""

import time
import uuid
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, TypedDict, Unpack

from orchestrator_client import models
from orchestrator_client.blocking import call, iterator
from orchestrator_client.errors import Unavailable
from orchestrator_client.transport import Transport, segment

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 1
_RECONNECT_SECONDS = 0.5


class ListFilter(TypedDict, total=False):
    """What lists of runs and of approvals are both narrowed by. `until` is exclusive."""

    q: str | None
    requested_by: str | None
    since: datetime | None
    until: datetime | None


class RunMethods(Transport):
    @call
    async def start(
        self,
        workflow_id: str,
        input: dict[str, Any] | None = None,
        *,
        requested_by: str | None = None,
        idempotency_key: str | None = None,
    ) -> models.Run:
        route, body = f"/api/workflows/{segment(workflow_id)}/runs", {"input": input, "requested_by": requested_by}
        answer = await self.request("POST", route, body, idempotency_key=idempotency_key or uuid.uuid4().hex)
        return models.Run.model_validate(answer)

    @call
    async def get(self, run_id: str) -> models.Run:
        return models.Run.model_validate(await self.request("GET", run_route(run_id)))

    @call
    async def wait(self, run_id: str, timeout: float | None = None) -> models.Run:
        """Returns the run once it is paused or has ended. Raises TimeoutError after `timeout` seconds."""
        began, pause = time.monotonic(), _FIRST_POLL_SECONDS
        while (run := await self.get(run_id)).status in ("pending", "running"):
            left = pause if timeout is None else began + timeout - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"Run {run_id} is still {run.status} after {timeout:g} s")
            await self._connection.sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        return run

    @iterator
    def runs(
        self,
        *,
        status: str | None = None,
        workflow_id: str | None = None,
        parent_id: str | None = None,
        roots_only: bool = False,
        decided_by: str | None = None,
        limit: int | None = None,
        **wanted: Unpack[ListFilter],
    ) -> AsyncIterator[models.RunSummary]:
        """Newest first. `parent_id` gives a run's children, `roots_only` no children, and `q` searches."""
        filters = {"status": status, "workflow_id": workflow_id, "parent_id": parent_id, "decided_by": decided_by}
        return self._list(
            models.RunSummary, "/api/runs", {**filters, "roots_only": roots_only or None, **wanted}, limit=limit
        )

    @call
    async def cancel(self, run_id: str, reason: str | None = None) -> models.Run:
        return await self._act(run_id, "cancel", {"reason": reason})

    @call
    async def resume(self, run_id: str) -> models.Run:
        return await self._act(run_id, "resume", None)

    @call
    async def repair(
        self,
        run_id: str,
        reason: str,
        *,
        state: dict[str, Any] | None = None,
        node_id: str | None = None,
        output: Any = None,
    ) -> models.Run:
        """Resumes a failed run with corrected `state`, or with the step `node_id` marked as done with `output`."""
        body = {"reason": reason, "state": state or {}, "node_id": node_id, "output": output}
        return await self._act(run_id, "repair", body)

    @call
    async def erase(self, run_id: str, reason: str | None = None) -> models.Erased:
        """Removes an ended run and its whole family for good, and leaves only who decided, which way and when."""
        return models.Erased.model_validate(
            await self.request("POST", f"{run_route(run_id)}/erase", {"reason": reason})
        )

    @iterator
    def steps(self, run_id: str) -> AsyncIterator[models.Step]:
        """In the order created, each with its whole input and output, even where `get` had to leave those out."""
        return self._list(models.Step, f"{run_route(run_id)}/steps")

    @iterator
    def receipts(self, run_id: str) -> AsyncIterator[models.GateReceipt]:
        """One for each time that a gate of the run was decided, in that order."""
        return self._list(models.GateReceipt, f"{run_route(run_id)}/receipts")

    @call
    async def event(self, run_id: str, seq: int) -> models.Event:
        """One event, with the whole of a reason or comment that `events` cut short."""
        return models.Event.model_validate(await self.request("GET", f"{run_route(run_id)}/events/{seq:d}"))

    @iterator
    def events(self, run_id: str) -> AsyncIterator[models.Event]:
        """The run's events so far, oldest first."""
        return self._list(models.Event, f"{run_route(run_id)}/events")

    @iterator
    async def watch(self, run_id: str, *, after: int = 0, patience: float = 60) -> AsyncIterator[models.Event]:
        """Each event past the `seq` given, as it happens, until the run ends. Outlasts `patience` seconds of outage."""
        give_up_at = None
        while True:
            try:
                async with self._stream(f"{run_route(run_id)}/events/stream", {"after": after}) as response:
                    give_up_at = float("inf")
                    async for data in self._connection.events(response):
                        event = models.Event.model_validate_json(data)
                        after = event.seq
                        yield event
                # A stream also closes when its server stops or its key is revoked.
                if (await self.get(run_id)).finished_at:
                    async for event in self.events(run_id):
                        if event.seq > after:
                            yield event
                    return
            except Unavailable:
                if give_up_at is None or time.monotonic() >= give_up_at:
                    raise
                give_up_at = min(give_up_at, time.monotonic() + patience)
            await self._connection.sleep(_RECONNECT_SECONDS)

    async def _act(self, run_id: str, action: str, body: dict[str, Any] | None) -> models.Run:
        return models.Run.model_validate(await self.request("POST", f"{run_route(run_id)}/{action}", body))


def run_route(run_id: str) -> str:
    return f"/api/runs/{segment(run_id)}"
