"""Start and decide runs from your own process, with no HTTP server between. The same policy is checked."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from pydantic import ValidationError, validate_call

from orchestrator.core.gates.records import Decision, Operation
from orchestrator.core.run import RunStatus
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine import wiring
from orchestrator.engine.commands import decisions, requests, runs, schedules, signals, workflows
from orchestrator.engine.files import downloads, uploads
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.runs import answers, run_queries
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator_client import files, limits
from orchestrator_client.answers import Answer
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.methods.files import opened
from orchestrator_client.models import Run, RunSummary, SavedWorkflow, Schedule, SentSignal, Step

__all__ = ["Direct"]

_Params = ParamSpec("_Params")
_Result = TypeVar("_Result")


def _typed(method: Callable[_Params, _Result]) -> Callable[_Params, _Result]:
    """The engine trusts types, which over HTTP the routes have checked. As there, nothing is converted."""
    checked = validate_call(config={"strict": True})(method)

    @wraps(method)
    def call(*args: _Params.args, **kwargs: _Params.kwargs) -> _Result:
        try:
            return checked(*args, **kwargs)
        except ValidationError as error:
            if error.title != method.__qualname__:  # It is not about the arguments.
                raise
            fault = error.errors()[0]
            name = fault["loc"][0] if isinstance(fault["loc"][0], str) else f"argument {fault['loc'][0]}"
            raise InvalidRequest(f"{method.__name__}(), {name}: {fault['msg']}") from None

    return call


class Direct:
    """Connects to a fleet's database and broker, from the fleet's settings, and acts as the owner of the key.

    Commands return as soon as they are committed, without reading the run back. Threads may share one.
    """

    @_typed
    def __init__(self, api_key: str) -> None:
        self._api_key = api_key.strip()
        self._engine = wiring.build(Settings.load())
        try:
            schema.require_current(self._engine.database)
        except BaseException:
            self.close()
            raise

    def save_workflow(self, document: dict[str, Any]) -> SavedWorkflow:
        return workflows.save(self._engine, self._caller(), document)

    @_typed
    def start(
        self,
        workflow_id: str,
        input: dict[str, Any] | None = None,
        *,
        requested_by: str | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Returns the run's id."""
        return runs.start(
            self._engine,
            self._caller(),
            workflow_id,
            input or {},
            requested_by=requested_by,
            idempotency_key=idempotency_key or None,
        ).run_id

    @_typed
    def request_approval(self, prompt: str, *, idempotency_key: str | None = None, **fields: Any) -> str:
        """Takes the fields of `POST /api/requests`, and returns the run's id."""
        request = ApprovalRequest.parse({"prompt": prompt, **fields})
        return requests.make(self._engine, self._caller(), request, idempotency_key=idempotency_key or None).run_id

    @_typed
    def answer(self, run_id: str) -> Answer:
        """The answer so far. Its `outcome` is None while the run waits."""
        return answers.answer(self._engine, self._caller(), run_id)

    @_typed
    def approve(
        self,
        run_id: str,
        input: dict[str, Any] | None = None,
        *,
        activation_id: str | None = None,
        node_id: str | None = None,
        stage: int | None = None,
        outcome: str | None = None,
        reason: str | None = None,
        subject: dict[str, Any] | None = None,
        evidence_ids: list[str] | None = None,
        on_behalf_of: str | None = None,
        idempotency_key: str | None = None,
    ) -> bool:
        """Returns False if this decision had been made before, so that nothing changed."""
        target = {"activation_id": activation_id, "node_id": node_id, "stage": stage, "on_behalf_of": on_behalf_of}
        said = {"input": input, "outcome": outcome, "reason": reason, "subject": subject, "evidence_ids": evidence_ids}
        return self._decide(run_id, "approve", idempotency_key, **target, **said)

    @_typed
    def reject(
        self,
        run_id: str,
        input: dict[str, Any] | None = None,
        *,
        activation_id: str | None = None,
        node_id: str | None = None,
        stage: int | None = None,
        outcome: str | None = None,
        reason: str | None = None,
        subject: dict[str, Any] | None = None,
        evidence_ids: list[str] | None = None,
        on_behalf_of: str | None = None,
        idempotency_key: str | None = None,
    ) -> bool:
        """Returns what `approve` does."""
        target = {"activation_id": activation_id, "node_id": node_id, "stage": stage, "on_behalf_of": on_behalf_of}
        said = {"input": input, "outcome": outcome, "reason": reason, "subject": subject, "evidence_ids": evidence_ids}
        return self._decide(run_id, "reject", idempotency_key, **target, **said)

    @_typed
    def cancel(self, run_id: str, reason: str | None = None) -> None:
        runs.cancel(self._engine, self._caller(), run_id, reason)

    @_typed
    def resume(self, run_id: str) -> None:
        runs.resume(self._engine, self._caller(), run_id)

    @_typed
    def get(self, run_id: str) -> Run:
        return run_queries.run(self._engine, self._caller(), run_id)

    @_typed
    def runs(
        self,
        *,
        workflow_id: str | None = None,
        status: RunStatus | None = None,
        parent_id: str | None = None,
        roots_only: bool = False,
        q: str | None = None,
        requested_by: str | None = None,
        decided_by: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        page_size: int = limits.DEFAULT_PAGE_SIZE,
    ) -> Iterator[RunSummary]:
        """Newest first, fetched a page at a time. A time with no zone is in UTC, and `until` is exclusive."""
        start, end = (each.replace(tzinfo=each.tzinfo or UTC).timestamp() if each else None for each in (since, until))
        wanted, cursor = Filter(q, workflow_id, requested_by, start, end, decided_by, roots_only=roots_only), None
        while True:
            page = run_queries.runs(
                self._engine,
                self._caller(),
                status=status,
                wanted=wanted,
                parent_id=parent_id,
                limit=page_size,
                cursor=cursor,
            )
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return

    @_typed
    def steps(self, run_id: str) -> Iterator[Step]:
        """In the order created, each with its whole input and output."""
        cursor = None
        while True:
            page = run_queries.steps(self._engine, self._caller(), run_id, cursor=cursor)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return

    @_typed
    def signal(
        self,
        name: str,
        key: str | int,
        data: Any = None,
        *,
        ttl_seconds: float | str | None = None,
        idempotency_key: str | None = None,
    ) -> SentSignal:
        """Gives a signal to the step that has waited longest for it. If none waits, it is kept for the first to."""
        return signals.send(
            self._engine, self._caller(), name, key, data, ttl_seconds=ttl_seconds, idempotency_key=idempotency_key
        )

    @_typed
    def schedules(self, workflow_id: str | None = None) -> Iterator[Schedule]:
        cursor = None
        while True:
            page = schedules.listed(self._engine, self._caller(), workflow_id, cursor=cursor)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return

    @_typed
    def pause_schedule(self, workflow_id: str, name: str = "default") -> Schedule:
        return schedules.set_paused(self._engine, self._caller(), workflow_id, name, paused=True)

    @_typed
    def unpause_schedule(self, workflow_id: str, name: str = "default") -> Schedule:
        return schedules.set_paused(self._engine, self._caller(), workflow_id, name, paused=False)

    @_typed
    def upload(
        self, path: str | PathLike[str], *, name: str | None = None, idempotency_key: str | None = None
    ) -> dict[str, Any]:
        """Returns the object to put in a run's input, a request's values or a vote's input."""
        with opened(path) as source:
            return uploads.begin(self._engine, self._caller(), name or Path(path).name, idempotency_key).read_from(
                source
            )

    @_typed
    def download(self, run_id: str, file: dict[str, Any]) -> Iterator[bytes]:
        """The bytes of a file that the run holds, a piece at a time."""
        return downloads.chunks(self._engine, downloads.find(self._engine, self._caller(), run_id, files.id_of(file)))

    def close(self) -> None:
        if self._engine.tracer:
            self._engine.tracer.flush()
        self._engine.database.close()
        wiring.celery_broker(self._engine).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _caller(self) -> Caller:
        """Asked each time, so that revoking the key or changing a role holds at once."""
        return access.authenticate(self._engine, self._api_key)

    def _decide(self, run_id: str, operation: Operation, key: str | None, **fields: Any) -> bool:
        given = {name: value for name, value in fields.items() if value is not None}
        decision = Decision(operation, idempotency_key=key or None, **given)
        return not decisions.decide(self._engine, self._caller(), run_id, decision)[0].idempotent
