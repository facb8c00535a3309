"""The control protocol's methods. Its `workflow_id` is a run's id."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from anyio import CapacityLimiter, to_thread
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from orchestrator.api import errors
from orchestrator.api.control import jsonrpc
from orchestrator.api.control.gate_command import GateCommand, Text
from orchestrator.api.control.jsonrpc import Fault
from orchestrator.api.run_watcher import Watcher
from orchestrator.engine.commands import decisions, runs
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_inspection
from orchestrator_client import limits
from orchestrator_client.errors import NotFound
from orchestrator_client.values import Json, JsonObject

# A wait reads the database when it begins and ends. This limit keeps many waits from using every connection.
_READERS_FOR_WAITS = 2


class Method(BaseModel):
    """A method's params, and what it does with them."""

    model_config: ClassVar[ConfigDict] = ConfigDict(strict=True)

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        raise NotImplementedError


class Status(Method):
    workflow_id: Text

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        return run_inspection.status(engine, caller, self.workflow_id)


class Inspect(Method):
    workflow_id: Text
    pending_gates: bool = False

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        return run_inspection.inspect(engine, caller, self.workflow_id, pending_gates=self.pending_gates)


class Wait(Inspect):
    timeout_ms: Annotated[float, Field(ge=0, le=limits.DURATION_SECONDS * 1000)] = 5000

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        inspection = super().run(engine, caller)
        terminal = inspection["instance"]["status"] != "active"
        return inspection | {"terminal": terminal, "timed_out": not terminal}


class Events(Method):
    workflow_id: Text
    after_seq: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=0)] = 0

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        return {"events": run_inspection.events(engine, caller, self.workflow_id, self.after_seq, self.limit or None)}


class ListGates(Method):
    workflow_id: str = ""
    stalled: bool | None = None
    cursor: str | None = None
    limit: Annotated[int, Field(ge=1, le=limits.PAGE_SIZE)] = limits.DEFAULT_PAGE_SIZE

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        run_id = self.workflow_id or None
        if run_id:
            run_inspection.status(engine, caller, run_id)  # Raises for an unknown id, which would list nothing.
        view = approvals.OpenGate.view
        page = approvals.listed(
            engine, caller, view, run_id=run_id, stalled=self.stalled, limit=self.limit, cursor=self.cursor
        )
        items = [dict(item) | {"gate_id": item.gate.gate_id} for item in page.items]
        return {"items": items, "next_cursor": page.next_cursor}


class Cancel(Method):
    workflow_id: Text
    actor: Text
    reason: Text

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        instance = run_inspection.instance(runs.cancel(engine, caller, self.workflow_id, self.reason, self.actor))
        return {"status": instance["status"], "revision": instance["revision"]}


class Command(Method):
    model_config: ClassVar[ConfigDict] = ConfigDict(extra="allow")

    workflow_id: Text
    command: dict[str, Any] | None = None

    def run(self, engine: Engine, caller: Caller) -> JsonObject:
        if self.command is None and not self.model_extra:
            raise Fault(jsonrpc.INVALID_PARAMS, "command: Field required")
        command = GateCommand.read(self.command or self.model_extra or {})
        decided, run = decisions.decide(engine, caller, self.workflow_id, command.decision(), command.actor)
        return run_inspection.after_decision(engine, run, decided)


METHODS: dict[str, type[Method]] = {
    "workflow.status": Status,
    "workflow.inspect": Inspect,
    jsonrpc.WAIT: Wait,
    "workflow.events": Events,
    "workflow.cancel": Cancel,
    "workflow.command": Command,
    "gates.list": ListGates,
}


@dataclass(frozen=True)
class Client:
    caller: Caller
    # Authenticates the caller again, since a key may be revoked during a long wait.
    identify: Callable[[], Caller]


class Control:
    def __init__(self, engine: Engine, watcher: Watcher) -> None:
        self._engine, self._watcher = engine, watcher
        self._readers = CapacityLimiter(_READERS_FOR_WAITS)

    async def call(self, client: Client, name: str, params: Json) -> JsonObject:
        method = _parse_method(name, params)
        try:
            if isinstance(method, Wait):
                return await self._wait(client, method)
            return await to_thread.run_sync(method.run, self._engine, client.caller)
        except NotFound as error:
            if error.message == no_such_run(params.get("workflow_id") or "").message:
                raise NotFound(f"workflow not found: {error.message}") from None
            raise

    async def _wait(self, client: Client, wait: Wait) -> JsonObject:
        engine, run_id, clock = self._engine, wait.workflow_id, asyncio.get_running_loop().time
        deadline = clock() + wait.timeout_ms / 1000
        while clock() < deadline:
            now = await to_thread.run_sync(run_inspection.status, engine, client.caller, run_id, limiter=self._readers)
            if now["status"] != "active":
                break
            if await self._watcher.moved(run_id, now["revision"], deadline - clock()) == now["revision"]:
                break
        return await to_thread.run_sync(lambda: wait.run(engine, client.identify()), limiter=self._readers)


def _parse_method(name: str, params: Json) -> Method:
    if name not in METHODS:
        raise Fault(jsonrpc.NO_SUCH_METHOD, f"There is no method '{name[:80]}'; choose from: {', '.join(METHODS)}")
    if not isinstance(params, dict | None):
        raise Fault(jsonrpc.INVALID_PARAMS, "params must be an object, with each param by name")
    try:
        return METHODS[name].model_validate({key: value for key, value in (params or {}).items() if value is not None})
    except ValidationError as error:
        raise Fault(jsonrpc.INVALID_PARAMS, errors.invalid(error.errors()).message) from None
