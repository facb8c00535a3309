"""The client's methods for signals."""

import uuid
from collections.abc import AsyncIterator
from typing import Any

from orchestrator_client import models
from orchestrator_client.blocking import call, iterator
from orchestrator_client.transport import Transport, segment


class SignalMethods(Transport):
    @call
    async def signal(
        self,
        name: str,
        key: str | int,
        data: Any = None,
        *,
        ttl_seconds: float | str | None = None,
        idempotency_key: str | None = None,
    ) -> models.SentSignal:
        """Gives a signal to the step that has waited longest for it. If none waits, it is kept for the first to."""
        body = {"name": name, "key": key, "data": data, "ttl_seconds": ttl_seconds}
        sent = await self.request("POST", "/api/signals", body, idempotency_key=idempotency_key or uuid.uuid4().hex)
        return models.SentSignal.model_validate(sent)

    @iterator
    def kept_signals(self) -> AsyncIterator[models.KeptSignal]:
        return self._list(models.KeptSignal, "/api/signals")

    @call
    async def discard_signal(self, signal_id: str) -> None:
        await self.request("DELETE", f"/api/signals/{segment(signal_id)}")
