"""One workflow with users, stubs and a clock that the test moves."""

import io
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack, get_args

from pydantic import TypeAdapter

from orchestrator.core import lifecycle, schedules, visibility
from orchestrator.core.gates import decisions, idempotency, transitions
from orchestrator.core.gates.records import Decision, Operation, Verdict
from orchestrator.core.gates.signers import reassignment
from orchestrator.core.run import Actor, Run
from orchestrator.core.signals.records import Offer, Signal, verdict_address
from orchestrator.core.turn import Turn
from orchestrator.core.users import Capability, Kind, User
from orchestrator.definition import document
from orchestrator.definition.reading import files
from orchestrator.engine import views
from orchestrator.engine.commands import signals
from orchestrator.engine.engine import Command
from orchestrator.engine.identity import access, delegations
from orchestrator.testing.memory_runs import MemoryRuns
from orchestrator.testing.memory_store import MemoryRun, World
from orchestrator.testing.stubs import Stub, Stubs
from orchestrator_client import models
from orchestrator_client.durations import Seconds
from orchestrator_client.errors import InvalidRequest, NotFound, Unauthenticated

_A_MONDAY_MORNING = datetime(2027, 1, 4, 9, tzinfo=UTC)
# Stands for an admin wherever it does not matter which.
_TESTER = User("system:test", kind="service", known=False)
_SECONDS: TypeAdapter[float] = TypeAdapter(Seconds)

Span = str | float | timedelta | datetime
"""`"4h"`, seconds or a timedelta from now, or the time at which it ends."""


class DecisionFields(TypedDict, total=False):
    node_id: str
    """Which gate, if several are open."""
    stage: int
    reason: str
    outcome: str
    subject: dict[str, Any]
    """By default the gate's pinned one."""
    on_behalf_of: str


class Sandbox:
    """One workflow, its users and a clock. Commands act on the current run, and return it once it has to wait.

    A refusal raises the class of `orchestrator.errors` that the client would raise, and changes nothing.
    """

    def __init__(self, workflow: str | PathLike[str] | dict[str, Any], *, now: datetime = _A_MONDAY_MORNING) -> None:
        """`workflow` is a file's path, or a document."""
        checked = _check(workflow)
        self.warnings: list[str] = checked.warnings
        self._world = World(Stubs(), _timestamp(now))
        self._runs = MemoryRuns(self._world)
        self._runs.save(checked.graph)
        self._workflow_id = checked.workflow.id or ""
        self._selected: MemoryRun | None = None

    # Setting the scene

    def add_workflow(self, workflow: str | PathLike[str] | dict[str, Any]) -> None:
        """Saves a workflow that this one names in a node or in `finally`. A second with one id is its next version."""
        self._runs.save(_check(workflow).graph)

    def add_user(
        self,
        name: str,
        *roles: str,
        kind: Kind = "human",
        email: str | None = None,
        aliases: list[str] | None = None,
        disabled: bool = False,
    ) -> None:
        """Given a name that it has, it replaces that user, as when their roles change."""
        self._world.put(User(name, roles, kind, email, tuple(aliases or ()), disabled))
        for each in self._runs.by_id.values():
            if each.records.run.open_gates:
                each.change(transitions.recount_signers)
        self._runs.settle()

    def delegate(self, user: str, to: str, *, until: Span) -> None:
        absent, stand_in = self._world.user(user), self._world.user(to)
        delegations.check_pair(absent, stand_in)
        self._world.delegations.append((absent.name, stand_in.name, self._end_of(until)))

    def stub(self, name: str, *results: object) -> list[dict[str, Any]]:
        """Stands in for a tool, a Celery task or one work node. Returns a list that gains the params of each call.

        Each call takes the next result, and the last repeats: an output, an exception to raise or a function to call.
        """
        stub = Stub(results or (None,))
        self._world.stubs.add(name, stub)
        return stub.calls

    def upload(self, path: str | PathLike[str], data: bytes | None = None) -> dict[str, Any]:
        """Returns the object of a file, for an input. With `data`, the path is only the file's name."""
        with Path(path).open("rb") if data is None else io.BytesIO(data) as source:
            return self._world.files.save(Path(path).name, source)

    def read_file(self, file: dict[str, Any]) -> bytes:
        """The bytes of a file that the test uploaded or a tool saved."""
        if (opened := self._world.files.open(file)) is None:
            raise ValueError("This is not the object of a file that the sandbox issued")
        return opened.read()

    # Runs

    def start(
        self, input: dict[str, Any] | None = None, *, by: str | None = None, requested_by: str | None = None
    ) -> models.Run:
        """The new run becomes the current one."""
        self._check_given(input)
        starter = self._person(by)
        graph, _ = self._runs.newest(self._workflow_id)
        if starter.known:
            if not visibility.admitted(starter, graph.workflow.visible_to):
                raise NotFound(f"'{starter.name}' has none of the roles in the workflow's visible_to")
            access.Caller(starter).require("run")
        started_by = starter.name if starter.known else None
        return self._start(deepcopy(input or {}), started_by, Actor(starter.name), requested_by)

    def _start(self, input: dict[str, Any], started_by: str | None, by: Actor, requested_by: str | None) -> models.Run:
        graph, version = self._runs.newest(self._workflow_id)
        run = Run(self._runs.new_id(), self._workflow_id, version, self._world.now)
        run.started_by, run.requested_by = started_by, requested_by
        started, key = self._runs.new(run, input), lifecycle.replacement_key(graph, input)
        started.change(partial(lifecycle.start, input=input, by=by))
        self._runs.add(started, key)
        self._selected = started
        self._runs.settle(started)
        return self.run

    def select(self, run: models.Run) -> models.Run:
        """Makes an earlier run, or a child, the current one, and returns it as it is now."""
        self._selected = self._runs.by_id[run.id]
        return self.run

    @property
    def run(self) -> models.Run:
        return self._current.view()

    def children(self, node_id: str | None = None) -> list[models.Run]:
        """The current run's children and clean-up runs, oldest first, or only those that this node started."""
        parent_id, found = self._current.records.run.id, []
        for each in self._runs.by_id.values():
            parent = views.parent(each.records.run)
            if parent and parent.run_id == parent_id and node_id in (None, parent.node_id):
                found.append(each.view())
        return found

    def events(self, *kinds: str) -> list[models.Event]:
        """All of them, or those of these kinds."""
        run_id, events = self._current.records.run.id, self._current.events
        return [views.event(run_id, deepcopy(event)) for event in events if not kinds or event.kind in kinds]

    def cancel(self, *, by: str | None = None) -> models.Run:
        return self._act(partial(lifecycle.cancel, by=self._actor(by, "run"), reason=None))

    def resume(self, *, by: str | None = None) -> models.Run:
        return self._act(partial(lifecycle.resume, by=self._actor(by, "run")))

    def repair(
        self, *, state: dict[str, Any] | None = None, node_id: str | None = None, output: Any = None
    ) -> models.Run:
        self._check_given([state, output])
        fix = deepcopy(lifecycle.Repair("A test", state or {}, node_id, output))
        return self._act(partial(lifecycle.repair, fix=fix, by=Actor(_TESTER.name)))

    def start_scheduled(self, name: str = "default") -> models.Run:
        """Moves the clock to the schedule's next time, and starts its run, which becomes the current one."""
        graph, _ = self._runs.newest(self._workflow_id)
        if name not in graph.schedules:
            raise ValueError(f"The workflow has no schedule '{name}'; it has: {', '.join(graph.schedules) or 'none'}")
        schedule = graph.schedules[name]
        due_at = schedules.first_time(schedule, self._world.now)
        assert due_at is not None
        self._move_clock(due_at)
        return self._start(
            schedule.input_for(due_at), schedules.SCHEDULE.name, schedules.SCHEDULE, schedule.requested_by
        )

    # Signals

    def signal(
        self, name: str, key: str | int, data: Any = None, *, by: str | None = None, ttl: Span = "7d"
    ) -> models.Run | None:
        """Returns the run that took the signal, or None if it is kept. The current run stays the same."""
        now, sender = self._world.now, self._person(by)
        caller = access.Caller(sender, trusted=not sender.known)
        caller.require("report")
        signal = signals.checked("signal", now, caller, name, key, deepcopy(data), self._end_of(ttl) - now)
        self._world.files.check(data)
        taker = self._runs.signals.send(Offer(signal, sender))
        self._runs.settle(*self._runs.by_id.values())
        return taker.view() if taker else None

    def keep_verdict(self, gate_id: str, subject: dict[str, Any], result: Verdict, *, keep: Span = "7d") -> None:
        """Sends a verdict ahead of its external gate, as `keep_seconds` does. For an open gate, use `report`."""
        _check_verdict(result)
        verdict = Decision("report", gate_id=gate_id, subject=deepcopy(subject), result=result)
        times = (self._world.now, self._end_of(keep))
        signal = Signal("verdict", gate_id, "", *times, Actor(_TESTER.name), from_user=False, verdict=verdict)
        self._runs.signals.kept[verdict_address(gate_id, subject)] = [Offer(signal, _TESTER)]

    # Gates

    def approve(self, by: str, input: dict[str, Any] | None = None, **fields: Unpack[DecisionFields]) -> models.Run:
        return self._decide("approve", self._allowed(by, "approve_gates"), input=input or {}, **fields)

    def reject(self, by: str, input: dict[str, Any] | None = None, **fields: Unpack[DecisionFields]) -> models.Run:
        return self._decide("reject", self._allowed(by, "approve_gates"), input=input or {}, **fields)

    def waive(self, by: str, **fields: Unpack[DecisionFields]) -> models.Run:
        return self._decide("waive", self._allowed(by, "manage"), **fields)

    def report(
        self, result: Verdict, *, node_id: str | None = None, subject: dict[str, Any] | None = None
    ) -> models.Run:
        """Gives an external gate a machine's verdict."""
        _check_verdict(result)
        return self._decide("report", _TESTER, result=result, node_id=node_id, subject=subject)

    def comment(self, by: str, text: str, *, node_id: str | None = None) -> models.Run:
        self._current.require_comment(user := self._person(by))
        actor = Actor(user.name)
        return self._act(
            lambda turn: reassignment.comment(turn, idempotency.open_gate(turn, None, node_id), text, actor)
        )

    def reassign(self, user: str, to: str, *, node_id: str | None = None) -> models.Run:
        def command(turn: Turn) -> None:
            reassignment.reassign(
                turn, idempotency.open_gate(turn, None, node_id), user, to, "A test", Actor(_TESTER.name)
            )

        return self._act(command)

    # Time

    @property
    def now(self) -> datetime:
        return views.moment(self._world.now)

    def advance(self, span: Span) -> models.Run:
        """Moves the clock. Every timer of every run fires at its own time, and so do those that it starts."""
        current = self._current
        self._move_clock(self._end_of(span))
        return current.view()

    def _move_clock(self, end: float) -> None:
        while True:
            self._runs.settle(*self._runs.by_id.values())
            if self._world.now >= end:
                return
            self._world.now = min([end, *(due_at for run in self._runs.by_id.values() for due_at in run.timers())])

    @property
    def _current(self) -> MemoryRun:
        if self._selected is None:
            raise ValueError("The sandbox has no run yet; call start() first")
        return self._selected

    def _check_given(self, given: object) -> None:
        access.check_storable(given)
        self._world.files.check(given)

    def _act(self, command: Command[object]) -> models.Run:
        self._current.change(command)
        self._runs.settle(self._current)
        return self.run

    def _decide(self, operation: Operation, user: User, **fields: Any) -> models.Run:
        access.check_storable(fields)
        self._world.files.check(fields.get("input"))
        decision, gates = Decision(operation, **deepcopy(fields)), self.run.pending_gates
        kinds = {"report": ["external"], "waive": ["external", "human"]}.get(operation, ["human"])
        meant = [gate for gate in gates if gate.type in kinds and decision.node_id in (None, gate.node_id)]
        if len(meant) == 1:
            decision = replace(decision, node_id=meant[0].node_id, subject=decision.subject or meant[0].subject)
        voter = decisions.Voter(user, Actor(user.name))
        return self._act(lambda turn: decisions.decide(turn, voter, decision, turn.run.last_step))

    def _person(self, identity: str | None) -> User:
        user = _TESTER if identity is None else self._world.user(identity)
        if user.disabled:
            raise Unauthenticated(f"'{user.name}' is disabled")
        return user

    def _allowed(self, identity: str | None, *any_of: Capability) -> User:
        if (user := self._person(identity)).known:
            self._current.require(user, *any_of)
        return user

    def _actor(self, identity: str | None, *any_of: Capability) -> Actor:
        return Actor(self._allowed(identity, *any_of).name)

    def _end_of(self, span: Span) -> float:
        now = self._world.now
        if isinstance(span, datetime):
            end = _timestamp(span)
        else:
            end = now + (span.total_seconds() if isinstance(span, timedelta) else _SECONDS.validate_python(span))
        if end < now:
            raise ValueError(f"The clock cannot go back; it is {self.now.isoformat()}")
        return end


def _check_verdict(result: str) -> None:
    if result not in get_args(Verdict):
        raise InvalidRequest(f"'{result}' is no verdict; choose from: {', '.join(get_args(Verdict))}")


def _check(workflow: str | PathLike[str] | dict[str, Any]) -> document.Checked:
    return document.check(workflow) if isinstance(workflow, dict) else files.check_file(Path(workflow))


def _timestamp(moment: datetime) -> float:
    """A time with no zone is in UTC, so that a test means the same on every machine."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
