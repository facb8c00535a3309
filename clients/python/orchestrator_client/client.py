"""The Python client. It mirrors the REST routes, and raises their refusals as the classes of `orchestrator.errors`."""

import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, TypedDict, Unpack

import httpx2

from orchestrator_client import models
from orchestrator_client.errors import Unavailable
from orchestrator_client.transport import Transport, segment

__all__ = ["Client"]

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 1
_RECONNECT_SECONDS = 0.5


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


class DecisionFilter(TypedDict, total=False):
    workflow_id: str | None
    actor: str | None
    since: datetime | None
    until: datetime | None


class UserFields(TypedDict, total=False):
    roles: list[str]
    kind: str
    email: str | None
    aliases: list[str]
    disabled: bool


class Client(Transport):
    """Threads may share one. Methods that list return iterators, which page by themselves."""

    # Workflows

    def save_workflow(self, document: dict[str, Any]) -> models.SavedWorkflow:
        return models.SavedWorkflow.model_validate(self.request("POST", "/api/workflows", document))

    def workflows(self) -> Iterator[models.WorkflowSummary]:
        return map(models.WorkflowSummary.model_validate, self.items("/api/workflows"))

    def workflow(self, workflow_id: str, version: int | None = None) -> models.Workflow:
        route = f"/api/workflows/{segment(workflow_id)}"
        return models.Workflow.model_validate(self.request("GET", route, params={"version": version}))

    # Runs

    def start(
        self,
        workflow_id: str,
        input: dict[str, Any] | None = None,
        *,
        requested_by: str | None = None,
        idempotency_key: str | None = None,
    ) -> models.Run:
        route, body = f"/api/workflows/{segment(workflow_id)}/runs", {"input": input, "requested_by": requested_by}
        answer = self.request("POST", route, body, idempotency_key=idempotency_key or uuid.uuid4().hex)
        return models.Run.model_validate(answer)

    def get(self, run_id: str) -> models.Run:
        return models.Run.model_validate(self.request("GET", _run(run_id)))

    def wait(self, run_id: str, timeout: float | None = None) -> models.Run:
        """Returns the run once it is paused or has ended. Raises TimeoutError after `timeout` seconds."""
        began, pause = time.monotonic(), _FIRST_POLL_SECONDS
        while (run := self.get(run_id)).status in ("pending", "running"):
            left = pause if timeout is None else began + timeout - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"Run {run_id} is still {run.status} after {timeout:g} s")
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        return run

    def runs(
        self, *, status: str | None = None, workflow_id: str | None = None, limit: int | None = None
    ) -> Iterator[models.RunSummary]:
        """Newest first."""
        found = self.items("/api/runs", {"status": status, "workflow_id": workflow_id}, limit=limit)
        return map(models.RunSummary.model_validate, found)

    def cancel(self, run_id: str, reason: str | None = None) -> models.Run:
        return self._act(run_id, "cancel", {"reason": reason})

    def resume(self, run_id: str) -> models.Run:
        return self._act(run_id, "resume", None)

    def repair(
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
        return self._act(run_id, "repair", body)

    def erase(self, run_id: str, reason: str | None = None) -> models.Erased:
        """Removes an ended run for good, and leaves only who decided, which way and when."""
        return models.Erased.model_validate(self.request("POST", f"{_run(run_id)}/erase", {"reason": reason}))

    # Gates

    def approvals(self, *, mine: bool = False, limit: int | None = None) -> Iterator[models.Approval]:
        """Open human gates, oldest first. With `mine`, those that the caller can sign now."""
        return map(models.Approval.model_validate, self.items("/api/approvals", {"mine": mine}, limit=limit))

    def approve(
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
        answer = self.request("POST", f"{_run(run_id)}/approve", body, idempotency_key=key)
        return models.DecidedRun.model_validate(answer)

    def reject(
        self,
        run_id: str,
        input: dict[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        **fields: Unpack[DecisionFields],
    ) -> models.DecidedRun:
        return self.approve(run_id, input, approved=False, idempotency_key=idempotency_key, **fields)

    def comment(self, run_id: str, text: str, **gate: Unpack[GateChoice]) -> models.Run:
        return self._act(run_id, "comments", {"text": text, **gate})

    def reassign(
        self, run_id: str, from_user: str, to_user: str, reason: str, **gate: Unpack[GateChoice]
    ) -> models.Run:
        return self._act(run_id, "reassign", {"from": from_user, "to": to_user, "reason": reason, **gate})

    def report(
        self,
        gate_id: str,
        subject: dict[str, Any],
        result: str,
        *,
        source: str,
        poll_id: str | None = None,
        evidence_ids: list[str] | None = None,
    ) -> list[str]:
        """Gives a machine's verdict to every open external gate with that id and subject. Returns their runs' ids."""
        said = {"gate_id": gate_id, "subject": subject, "result": result, "source": source}
        body = said | {"poll_id": poll_id or uuid.uuid4().hex, "evidence_ids": evidence_ids}
        return list(self.request("POST", "/api/results", body)["runs"])

    # What happened

    def events(self, run_id: str) -> Iterator[models.Event]:
        """The run's events so far, oldest first."""
        return map(models.Event.model_validate, self.items(f"{_run(run_id)}/events"))

    def watch(self, run_id: str, *, after: int = 0, patience: float = 60) -> Iterator[models.Event]:
        """Each event past the `seq` given, as it happens, until the run ends. Outlasts `patience` seconds of outage."""
        give_up_at = None
        while True:
            try:
                with self.stream(f"{_run(run_id)}/events/stream", {"after": after}) as response:
                    give_up_at = float("inf")
                    for message in httpx2.EventSource(response, max_event_size=None):
                        event = models.Event.model_validate_json(message.data)
                        after = event.seq
                        yield event
                # A stream also closes when its server stops or its key is revoked.
                if self.get(run_id).finished_at:
                    yield from (event for event in self.events(run_id) if event.seq > after)
                    return
            except Unavailable:
                if give_up_at is None or time.monotonic() >= give_up_at:
                    raise
                give_up_at = min(give_up_at, time.monotonic() + patience)
            time.sleep(_RECONNECT_SECONDS)

    def audit(
        self, *, since: datetime | None = None, until: datetime | None = None, limit: int | None = None
    ) -> Iterator[models.AuditEntry]:
        found = self.items("/api/audit", {"since": since, "until": until}, limit=limit)
        return map(models.AuditEntry.model_validate, found)

    def decisions(
        self, *, limit: int | None = None, **wanted: Unpack[DecisionFilter]
    ) -> Iterator[models.DecisionRecord]:
        return map(models.DecisionRecord.model_validate, self.items("/api/decisions", wanted, limit=limit))

    def decisions_csv(self, **wanted: Unpack[DecisionFilter]) -> Iterator[bytes]:
        """The file, a piece at a time."""
        with self.stream("/api/decisions", {**wanted, "format": "csv"}) as response:
            yield from response.iter_bytes()

    # People

    def users(self) -> Iterator[models.User]:
        return map(models.User.model_validate, self.items("/api/users"))

    def add_user(self, name: str, **fields: Unpack[UserFields]) -> models.User:
        return models.User.model_validate(self.request("POST", "/api/users", {"name": name, **fields}))

    def change_user(self, name: str, **fields: Unpack[UserFields]) -> models.User:
        """Fields that are left out stay as they are."""
        return models.User.model_validate(self.request("PATCH", _user(name), dict(fields)))

    def keys(self, name: str) -> Iterator[models.Key]:
        return map(models.Key.model_validate, self.items(f"{_user(name)}/keys"))

    def create_key(self, name: str, capabilities: list[str] | None = None) -> models.NewKey:
        return models.NewKey.model_validate(self.request("POST", f"{_user(name)}/keys", {"capabilities": capabilities}))

    def revoke_key(self, key_id: str) -> None:
        self.request("DELETE", f"/api/keys/{segment(key_id)}")

    def delegations(self, user: str | None = None) -> Iterator[models.Delegation]:
        return map(models.Delegation.model_validate, self.items("/api/delegations", {"user": user}))

    def add_delegation(
        self, delegate: str, ends_at: datetime, *, starts_at: datetime | None = None, user: str | None = None
    ) -> models.Delegation:
        """By default from now, and for the caller."""
        span = {"starts_at": starts_at and starts_at.isoformat(), "ends_at": ends_at.isoformat()}
        body = {"delegate": delegate, "user": user, **span}
        return models.Delegation.model_validate(self.request("POST", "/api/delegations", body))

    def end_delegation(self, delegation_id: str) -> None:
        self.request("DELETE", f"/api/delegations/{segment(delegation_id)}")

    # Operations

    def failed_alerts(self) -> Iterator[models.FailedAlert]:
        return map(models.FailedAlert.model_validate, self.items("/api/failed-alerts"))

    def retry_alert(self, alert_id: str) -> None:
        self.request("POST", f"/api/failed-alerts/{segment(alert_id)}/retry")

    def dead_letters(self) -> Iterator[models.DeadLetter]:
        return map(models.DeadLetter.model_validate, self.items("/api/dead-letters"))

    def remove_dead_letters(self, until: datetime) -> None:
        """Those that arrived at or before that time."""
        self.request("DELETE", "/api/dead-letters", params={"until": until})

    def metrics(self) -> str:
        """In Prometheus's text format."""
        with self.stream("/metrics") as response:
            return response.read().decode()

    def ready(self) -> bool:
        """Whether the server and its database answer."""
        with suppress(Unavailable):
            return bool(self.request("GET", "/readyz"))
        return False

    def _act(self, run_id: str, action: str, body: dict[str, Any] | None) -> models.Run:
        return models.Run.model_validate(self.request("POST", f"{_run(run_id)}/{action}", body))


def _run(run_id: str) -> str:
    return f"/api/runs/{segment(run_id)}"


def _user(name: str) -> str:
    return f"/api/users/{segment(name)}"
