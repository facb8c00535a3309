"""The client's methods for workflows."""

from collections.abc import AsyncIterator
from typing import Any

from orchestrator_client import models
from orchestrator_client.blocking import call, iterator
from orchestrator_client.transport import Transport, segment


class WorkflowMethods(Transport):
    @call
    async def save_workflow(self, document: dict[str, Any]) -> models.SavedWorkflow:
        return models.SavedWorkflow.model_validate(await self.request("POST", "/api/workflows", document))

    @iterator
    def workflows(self) -> AsyncIterator[models.WorkflowSummary]:
        return self._list(models.WorkflowSummary, "/api/workflows")

    @call
    async def workflow(self, workflow_id: str, version: int | None = None) -> models.Workflow:
        route = f"/api/workflows/{segment(workflow_id)}"
        return models.Workflow.model_validate(await self.request("GET", route, params={"version": version}))

    @iterator
    def schedules(self, workflow_id: str | None = None) -> AsyncIterator[models.Schedule]:
        return self._list(models.Schedule, "/api/schedules", {"workflow_id": workflow_id})

    @call
    async def pause_schedule(self, workflow_id: str, name: str = "default") -> models.Schedule:
        route = f"/api/workflows/{segment(workflow_id)}/schedules/{segment(name)}/pause"
        return models.Schedule.model_validate(await self.request("POST", route))

    @call
    async def unpause_schedule(self, workflow_id: str, name: str = "default") -> models.Schedule:
        route = f"/api/workflows/{segment(workflow_id)}/schedules/{segment(name)}/unpause"
        return models.Schedule.model_validate(await self.request("POST", route))
