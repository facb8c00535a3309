"""The client's methods for planning a change, and for changes that need a second person."""

from typing import Any

from orchestrator_client import changes, models
from orchestrator_client.blocking import call
from orchestrator_client.transport import Transport, segment


class ChangeMethods(Transport):
    @call
    async def plan_workflow(self, document: dict[str, Any], *, runs: int | None = None) -> changes.Plan:
        """What saving the document would change in who must sign. `runs` is how many to replay, by default 200."""
        answer = await self.request("POST", "/api/workflows/plan", document, params={"runs": runs})
        return changes.Plan.model_validate(answer)

    @call
    async def change(self, run_id: str) -> changes.Change:
        """What has become of a change that raised `AwaitsApproval`."""
        return changes.Change.model_validate(await self.request("GET", f"/api/changes/{segment(run_id)}"))

    @call
    async def collect_key(self, run_id: str) -> models.NewKey:
        """The key that this request asked for. It is given once, to its author, after approval."""
        return models.NewKey.model_validate(await self.request("POST", f"/api/changes/{segment(run_id)}/key"))
