"""The client's methods for the audit trail and the decision log."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import TypedDict, Unpack

from orchestrator_client import models
from orchestrator_client.blocking import call, iterator
from orchestrator_client.transport import Transport


class DecisionFilter(TypedDict, total=False):
    workflow_id: str | None
    actor: str | None
    since: datetime | None
    until: datetime | None


class RecordMethods(Transport):
    @iterator
    def audit(
        self, *, since: datetime | None = None, until: datetime | None = None, limit: int | None = None
    ) -> AsyncIterator[models.AuditEntry]:
        return self._list(models.AuditEntry, "/api/audit", {"since": since, "until": until}, limit=limit)

    @iterator
    def decisions(
        self, *, limit: int | None = None, **wanted: Unpack[DecisionFilter]
    ) -> AsyncIterator[models.DecisionRecord]:
        return self._list(models.DecisionRecord, "/api/decisions", wanted, limit=limit)

    @iterator
    def decisions_csv(self, **wanted: Unpack[DecisionFilter]) -> AsyncIterator[bytes]:
        """The file, a piece at a time."""
        return self._download("/api/decisions", {**wanted, "format": "csv"})

    @call
    async def insights(
        self, *, workflow_id: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> models.Insights:
        """Where requests wait, by gate and by user."""
        wanted = {"workflow_id": workflow_id, "since": since, "until": until}
        return models.Insights.model_validate(await self.request("GET", "/api/insights", params=wanted))
