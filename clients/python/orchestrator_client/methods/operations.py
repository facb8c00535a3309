"""The client's methods for operators: failed alerts, dead letters, metrics and health."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime

from orchestrator_client import models
from orchestrator_client.blocking import call, iterator
from orchestrator_client.errors import Unavailable
from orchestrator_client.transport import Transport, segment


class OperationMethods(Transport):
    @iterator
    def failed_alerts(self) -> AsyncIterator[models.FailedAlert]:
        return self._list(models.FailedAlert, "/api/failed-alerts")

    @call
    async def retry_alert(self, alert_id: str) -> None:
        await self.request("POST", f"/api/failed-alerts/{segment(alert_id)}/retry")

    @iterator
    def dead_letters(self) -> AsyncIterator[models.DeadLetter]:
        return self._list(models.DeadLetter, "/api/dead-letters")

    @call
    async def remove_dead_letters(self, until: datetime) -> None:
        """Those that arrived at or before that time."""
        await self.request("DELETE", "/api/dead-letters", params={"until": until})

    @call
    async def metrics(self) -> str:
        """In Prometheus's text format."""
        return b"".join([chunk async for chunk in self._download("/metrics")]).decode()

    @call
    async def ready(self) -> bool:
        """Whether the server and its database answer."""
        with suppress(Unavailable):
            return bool(await self.request("GET", "/readyz"))
        return False
