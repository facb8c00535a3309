"""Two people for administration: with `ORCHESTRATOR_CHANGE_APPROVERS` set, a change to who can sign needs approval.

Each such command does its work inside `reviewed`. The first time, the work is rolled back once it has succeeded, and
a request is made instead. On approval `commands/approved_changes.py` calls the same command again, and then it commits.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestrator.core import lifecycle
from orchestrator.core.run import Run
from orchestrator.definition import change_requests, requests
from orchestrator.engine.engine import Engine, Unit
from orchestrator.engine.identity.access import Caller
from orchestrator.store import tables
from orchestrator.store.composition import run_commands
from orchestrator.store.definitions import request_definitions
from orchestrator.store.identity import held_changes
from orchestrator.store.identity.held_changes import Change, Kind
from orchestrator.store.runs import starts
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client import values
from orchestrator_client.errors import AwaitsApproval, Conflict
from orchestrator_client.values import Json, JsonObject

# The trusted callers that need approval. The others work straight on the database, or apply the provider's roles.
_WATCH, _SOCKET = "system:watch", "system:socket"
_DEV_USER = "local"


@dataclass
class Review:
    """A command's transaction, and the command's description of the change that it makes."""

    unit: Unit
    # Who asks, where the caller is a surface and not a user.
    requested_by: str | None = None
    # A key that the command made.
    key_id: str | None = None
    _basis: str | None = None
    _prompt: str = ""
    _shown: Callable[[], JsonObject] = dict

    def describe(self, prompt: str, shown: Callable[[], JsonObject], *, basis: Json) -> None:
        """A command that changes nothing does not call this, and so needs no approval.

        `basis` is the present state of what it changes. The approved change is refused if that differs by then.
        `shown` gives what the approver sees, and is called after the rollback.
        """
        self._prompt, self._shown, self._basis = prompt, shown, values.digest(basis)


class _AwaitingApproval(Exception):
    """Rolls back the work of a change that has yet to be approved."""


def applies(engine: Engine, caller: Caller) -> bool:
    """Whether this caller's changes go through approval. Also true while an approved change is being made."""
    if caller.approved_change:
        return True
    return bool(engine.settings.change_approvers) and (not caller.trusted or caller.user.name in (_WATCH, _SOCKET))


@contextmanager
def reviewed(engine: Engine, caller: Caller, kind: Kind, arguments: JsonObject) -> Iterator[Review]:
    """A transaction that commits only if the change needs no approval, or has it. Otherwise raises AwaitsApproval."""
    try:
        with engine.unit(engine.now(), locked=True) as unit:
            review = Review(unit)
            if caller.approved_change:
                with _once(review, caller, caller.approved_change):
                    yield review
            else:
                yield review
                if review._basis and applies(engine, caller):
                    raise _AwaitingApproval
    except _AwaitingApproval:
        change = Change(kind, arguments, review._basis or "", caller.user.name, caller.credential)
        raise AwaitsApproval.of(_request(engine, caller, change, review)) from None


@contextmanager
def _once(review: Review, author: Caller, run_id: str) -> Iterator[None]:
    connection = review.unit.connection
    held = held_changes.find(connection, run_id, lock=True)
    if held is None or held.status != "waiting":
        raise Conflict("The change has been dealt with already")
    yield
    if review._basis != held.change.basis:
        raise Conflict("What it would change has changed since it was asked for; ask again")
    held_changes.close(connection, run_id, "applied", key_id=review.key_id)
    said = {"request_id": run_id, "change": held.change.kind}
    review.unit.engine.audit(connection, review.unit.now, "change_applied", author.actor, **said)


def _request(engine: Engine, caller: Caller, change: Change, review: Review) -> str:
    """Returns the id of a new request, or of the author's open one for the very same change."""
    shown = {"change": change.kind, **review._shown()}
    document = change_requests.document(engine.settings.change_approvers, shown)
    workflow = requests.check(document).workflow
    workflow_id = change_requests.PREFIX + values.digest(workflow.model_dump(mode="json"))
    now = engine.now()
    run = Run(engine.new_id(now), workflow_id, request_definitions.VERSION, now, prompt=review._prompt)
    if caller.trusted:
        run.requested_by = review.requested_by or _DEV_USER
    else:
        run.started_by = caller.user.name
    with engine.unit(now, locked=True) as unit:
        run_commands.lock(unit.connection, f"changes:{change.author}")
        if earlier := held_changes.open_request(unit.connection, change):
            return earlier
        request_definitions.hold(unit.connection, workflow_id, workflow, document, now)
        rows = {tables.held_changes: [held_changes.row(run.id, change)]}
        unit.apply(
            StoredRun(run), lambda turn: lifecycle.start(turn, shown, caller.actor), starts.row(run, shown), rows
        )
        if change.author == _WATCH:
            _withdraw_earlier_draft(unit, run, values.digest(shown["workflow"]))
    return run.id


def _withdraw_earlier_draft(unit: Unit, run: Run, file_key: str) -> None:
    """`dev --watch` asks each time that a file is saved, and only its last request is wanted."""
    if earlier := starts.succeed(unit.connection, change_requests.PREFIX, file_key, run.id):
        unit.apply(unit.load(earlier), lambda turn: lifecycle.replace(turn, run.id))
