"""The client's methods for finding and deciding gates."""

import uuid
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, TypedDict, Unpack

from orchestrator_client import limits, models
from orchestrator_client.blocking import call, iterator
from orchestrator_client.methods.runs import ListFilter, RunMethods, run_route


class GateChoice(TypedDict, total=False):
    """Which open gate is meant. With neither, the run's only one."""

    activation_id: str | None
    node_id: str | None


class DecisionFields(GateChoice, total=False):
    stage: int | None
    reason: str | None
    outcome: str | None
    subject: dict[str, Any] | None
    evidence_ids: list[str] | None
    on_behalf_of: str | None


class GateMethods(RunMethods):
    @iterator
    def approvals(
        self,
        *,
        mine: bool = False,
        stalled: bool | None = None,
        workflow_id: str | None = None,
        limit: int | None = None,
        **wanted: Unpack[ListFilter],
    ) -> AsyncIterator[models.Approval]:
        """Open human gates, oldest first. `mine` keeps those that you can sign, `stalled` those that too few can."""
        filters = {"mine": mine, "stalled": stalled, "workflow_id": workflow_id, **wanted}
        return self._list(models.Approval, "/api/approvals", filters, limit=limit)

    @call
    async def approve(
        self,
        run_id: str,
        input: dict[str, Any] | None = None,
        *,
        approved: bool = True,
        idempotency_key: str | None = None,
        **fields: Unpack[DecisionFields],
    ) -> models.DecidedRun:
        """Pass the `activation_id` and `stage` that the person saw, so that the decision can land on nothing else."""
        body = {"approved": approved, "input": input, **fields}
        key = idempotency_key or uuid.uuid4().hex  # Or a retry could pass the run's next gate too.
        answer = await self.request("POST", f"{run_route(run_id)}/approve", body, idempotency_key=key)
        return models.DecidedRun.model_validate(answer)

    @call
    async def reject(
        self,
        run_id: str,
        input: dict[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        **fields: Unpack[DecisionFields],
    ) -> models.DecidedRun:
        return await self.approve(run_id, input, approved=False, idempotency_key=idempotency_key, **fields)

    @call
    async def decide_several(
        self,
        decisions: Iterable[models.Approval | Mapping[str, Any]],
        *,
        approved: bool | None = None,
        reason: str | None = None,
    ) -> list[models.DecisionResult]:
        """Each is judged alone, so read every result's `ok`. Sending the same again counts nothing twice.

        A decision is an item of `approvals()`, or the fields of `approve` with `run_id`, `activation_id` and `stage`.
        `approved` and `reason` are for those that have none of their own. Pass a list that somebody has seen.
        """
        shared = {name: value for name, value in [("approved", approved), ("reason", reason)] if value is not None}
        wanted = [shared | _as_decision(each) for each in decisions]
        results: list[models.DecisionResult] = []
        for start in range(0, len(wanted), limits.BULK_DECISIONS):
            body = {"decisions": wanted[start : start + limits.BULK_DECISIONS]}
            # Each names its stage, so a retry is safe. The key is what tells the transport so.
            answer = await self.request("POST", "/api/approvals/decide", body, idempotency_key=uuid.uuid4().hex)
            results += models.DecisionResults.model_validate(answer).results
        return results

    @call
    async def comment(self, run_id: str, text: str, **gate: Unpack[GateChoice]) -> models.Run:
        return await self._act(run_id, "comments", {"text": text, **gate})

    @call
    async def reassign(
        self, run_id: str, from_user: str, to_user: str, reason: str, **gate: Unpack[GateChoice]
    ) -> models.Run:
        return await self._act(run_id, "reassign", {"from": from_user, "to": to_user, "reason": reason, **gate})

    @call
    async def report(
        self,
        gate_id: str,
        subject: dict[str, Any],
        result: str,
        *,
        source: str,
        poll_id: str | None = None,
        evidence_ids: list[str] | None = None,
        keep_seconds: float | str | None = None,
    ) -> list[str]:
        """Gives a machine's verdict to every open external gate with that id and subject. Returns their runs' ids.

        With `keep_seconds`, a verdict that reaches no gate is kept for the first that opens.
        """
        said = {"gate_id": gate_id, "subject": subject, "result": result, "source": source}
        body: dict[str, Any] = said | {"poll_id": poll_id or uuid.uuid4().hex, "evidence_ids": evidence_ids}
        body |= {} if keep_seconds is None else {"keep_seconds": keep_seconds}
        return list((await self.request("POST", "/api/results", body))["runs"])


def _as_decision(given: models.Approval | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, models.Approval):
        return dict(given)
    gate = given.gate
    return {"run_id": given.run_id, "activation_id": gate.activation_id, "stage": gate.stage, "subject": gate.subject}
