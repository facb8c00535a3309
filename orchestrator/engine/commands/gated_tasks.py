"""What a team's own Celery workers do with gated tasks. Each user's workers reach only that user's tasks."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from orchestrator.core import lifecycle
from orchestrator.core import parked_tasks as rules
from orchestrator.core.parked_tasks import ParkedTask
from orchestrator.core.run import Run
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import requests, runs
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import answers
from orchestrator.store.lists import listings
from orchestrator.store.runs import parked_tasks
from orchestrator_client import limits, values
from orchestrator_client.celery_tasks.protocol import DueTask, TaskClaim
from orchestrator_client.errors import Conflict, NotFound
from orchestrator_client.values import JsonObject

_TASKS_PER_LEASE = 50
# The fields of a request that do not affect who must sign. Changing only these needs no new approval.
_NOT_POLICY = ("prompt", "values", "form", "show", "replaces", "requested_by")


@dataclass(frozen=True)
class Received:
    """A message that a worker has received, and the request that the task's decorator built from it."""

    name: str
    task_id: str
    retries: int
    message: str
    expires_at: float | None
    resent_run: str | None
    # The body of `POST /api/requests`, or `workflow` with `values`.
    request: JsonObject
    needs_approval: bool
    max_recoveries: int
    holder: str

    def arguments(self, given: JsonObject | None = None) -> str:
        """A digest of the task's name with these arguments, by default the message's own."""
        return values.digest([self.name, self.request["values"] if given is None else given])

    @property
    def policy(self) -> str:
        return values.digest({name: each for name, each in self.request.items() if name not in _NOT_POLICY})


def claim(engine: Engine, caller: Caller, received: Received) -> TaskClaim:
    """Parks a task that has not been asked about, and hands over one whose request has ended."""
    caller.require("run")
    task_key, asked, now = parked_tasks.key(caller.user.name, received.task_id), received.arguments(), engine.now()
    with engine.database.transaction() as connection:
        with_this_id = parked_tasks.lock_by_keys(connection, [task_key])
        same = next((each for each in with_this_id if asked in (each.asked, each.approved)), None)
        task = same or next((each for each in with_this_id if each.run_id == received.resent_run), None)
        if task:
            run = _run(connection, task.run_id)
            # An approval does not cover other arguments, or a policy that a deploy has changed since.
            new_policy = received.needs_approval and task.policy != received.policy and task.phase == "parked"
            if run.outcome != "success" or (same and not new_policy):
                return _hand_over(engine, connection, now, caller, task, run, received)
        if not received.needs_approval:
            if task:
                parked_tasks.remove(connection, task.run_id)
            return TaskClaim(verdict="unasked")
    return _park(engine, caller, received, task_key, outdated=task)


def lease(engine: Engine, caller: Caller, names: Collection[str]) -> list[DueTask]:
    """The messages to send now. Each is offered again later unless a worker claims its task."""
    caller.require("run")
    now, room = engine.now(), limits.BODY_BYTES
    to_send, expired = [], []
    with engine.database.transaction() as connection:
        for task in parked_tasks.lock_due(connection, caller.user.name, names, now, _TASKS_PER_LEASE):
            if room <= 0:
                break
            run = _run(connection, task.run_id)
            send, due_at = rules.fall_due(task, now, engine.settings.lease_seconds, run_ended=run.ended)
            parked_tasks.save(connection, task)
            parked_tasks.set_due(connection, run, due_at)
            if send:
                name, message = parked_tasks.name_and_message(connection, run.id)
                to_send.append(DueTask(run_id=run.id, name=name, message=message, retries=task.retries))
                room -= len(message)
            elif not run.ended and task.expired(now):
                expired.append(run.id)
    _withdraw(engine, caller, expired, "The task expired")
    return to_send


def any_due(engine: Engine, caller: Caller, names: Collection[str]) -> bool:
    caller.require("run")
    now = engine.now()
    with engine.database.connect() as connection:
        return parked_tasks.any_due(connection, caller.user.name, names, now)


def report(
    engine: Engine,
    caller: Caller,
    run_id: str,
    holder: str,
    state: Literal["running", "done", "again"],
    retries: int = 0,
    due_in: float | None = None,
) -> None:
    """`again` is for a task that has sent its own retry. Should that not arrive after `due_in` seconds, we send one.

    A report from a worker that no longer holds the task changes nothing.
    """
    caller.require("run")
    lease_end: float | None = engine.now() + engine.settings.lease_seconds + (due_in or 0)
    with engine.database.transaction() as connection:
        task = parked_tasks.lock(connection, run_id)
        if task is None or task.holder != holder or task.phase == "done":
            return
        if (run := _run(connection, run_id)).started_by != caller.user.name:
            return
        if state == "running":
            rules.renew(task)
        elif state == "again":
            rules.release(task, retries)
            lease_end = None if due_in is None else lease_end
        else:
            task.phase, lease_end = "done", None
        parked_tasks.save(connection, task)
        parked_tasks.set_due(connection, run, lease_end)


def revoke(engine: Engine, caller: Caller, task_ids: Collection[str], *, recorded: bool) -> None:
    """`recorded` says that Celery has stored the task's end. Otherwise a worker will be sent the task to do so."""
    caller.require("run")
    task_keys, waiting = [parked_tasks.key(caller.user.name, each) for each in task_ids], []
    with engine.database.transaction() as connection:
        for task in parked_tasks.lock_by_keys(connection, task_keys):
            task.revoked, task.phase = True, "done" if recorded else task.phase
            parked_tasks.save(connection, task)
            if not (run := _run(connection, task.run_id)).ended:
                waiting.append(run.id)
            elif recorded:
                parked_tasks.set_due(connection, run, None)
    _withdraw(engine, caller, waiting, "The task was revoked")


def _hand_over(
    engine: Engine, connection: Connection, now: float, caller: Caller, task: ParkedTask, run: Run, received: Received
) -> TaskClaim:
    holder, retries, seconds = received.holder, received.retries, engine.settings.lease_seconds
    if refusal := rules.refusal_of_claim(task, run_ended=run.ended, holder=holder, retries=retries):
        return TaskClaim(verdict=refusal, run_id=run.id)
    verdict = rules.claim(task, now, holder=holder, retries=retries, max_recoveries=received.max_recoveries)
    answer = answers.of_ended(engine, connection, now, caller, run)
    task.approved = received.arguments(answer.values) if answer else None
    parked_tasks.save(connection, task)
    parked_tasks.set_due(connection, run, now + seconds)
    error = run.error if answer.outcome == "failed" else None
    return TaskClaim(
        verdict=verdict, run_id=run.id, answer=answer, error=error, recoveries=task.recoveries, lease_seconds=seconds
    )


def _park(engine: Engine, caller: Caller, received: Received, task_key: str, outdated: ParkedTask | None) -> TaskClaim:
    def prepare(connection: Connection, run: Run) -> None:
        run.parks_task = True
        if outdated:
            parked_tasks.remove(connection, outdated.run_id)
        task = ParkedTask(run.id, received.arguments(), received.policy)
        task.retries, task.expires_at = received.retries, received.expires_at
        parked_tasks.add(connection, task, task_key, received.name, received.message)
        if task.expires_at is not None:
            parked_tasks.set_due(connection, run, task.expires_at)

    asked = received.request
    try:
        if workflow_id := asked.get("workflow"):
            by = asked.get("requested_by")
            started = runs.start(engine, caller, workflow_id, asked["values"], requested_by=by, prepare=prepare)
        else:
            started = requests.make(engine, caller, ApprovalRequest.parse(asked), prepare=prepare)
    except IntegrityError:  # Another worker has just parked a copy of this message.
        return TaskClaim(verdict="duplicate")
    return TaskClaim(verdict="parked", run_id=started.run_id)


def _withdraw(engine: Engine, caller: Caller, run_ids: list[str], reason: str) -> None:
    for run_id in run_ids:
        with suppress(Conflict, NotFound):  # It has just ended.
            engine.change(run_id, lambda turn: lifecycle.cancel(turn, caller.actor, reason))


def _run(connection: Connection, run_id: str) -> Run:
    return listings.runs_by_id(connection, [run_id])[run_id]
