"""Administrative changes, from when they are asked for until their runs are removed."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, bindparam, select, text, update

from orchestrator.store.rows import Body
from orchestrator.store.runs.batch import Row
from orchestrator.store.tables import held_changes, runs
from orchestrator_client import values
from orchestrator_client.values import JsonObject

Kind = Literal[
    "save_workflow", "add_user", "change_user", "create_key", "add_delegation", "reassign", "waive", "repair"
]
Status = Literal["waiting", "applied", "declined", "failed"]

_ROWS_AT_ONCE = 20
# Written out, so that the partial index is used.
_WAITING = text("held_changes.status = 'waiting'")
_ENDED_AT = select(runs.c.finished_at).where(runs.c.id == held_changes.c.run_id).scalar_subquery()
_ANSWERED = select(held_changes.c.run_id).where(_WAITING, _ENDED_AT.is_not(None))
_ANSWERED = _ANSWERED.order_by(_ENDED_AT).limit(bindparam("limit"))


@dataclass(frozen=True)
class Change:
    """A command that is kept for later. A new field needs a default, so that older rows still open."""

    kind: Kind
    arguments: JsonObject
    # A digest of what it changes, as that was when it was asked for.
    basis: str
    author: str
    credential: str | None


@dataclass(frozen=True)
class Held:
    change: Change
    status: Status
    error: str | None
    key_id: str | None


_CHANGE = Body(Change)


def row(run_id: str, change: Change) -> Row:
    fields = {"digest": _digest(change), "body": _CHANGE.dump(change), "error": None, "key_id": None}
    return {"run_id": run_id, "status": "waiting", **fields}


def _digest(change: Change) -> str:
    return values.digest(vars(change))


def find(connection: Connection, run_id: str, *, lock: bool = False) -> Held | None:
    wanted = select(held_changes).where(held_changes.c.run_id == run_id)
    found = connection.execute(wanted.with_for_update() if lock else wanted).first()
    return Held(_CHANGE.load(found.body), found.status, found.error, found.key_id) if found else None


def open_request(connection: Connection, change: Change) -> str | None:
    """The run that already asks for this very change."""
    wanted = select(runs.c.id).join(held_changes, held_changes.c.run_id == runs.c.id)
    wanted = wanted.where(_WAITING, held_changes.c.digest == _digest(change), runs.c.finished_at.is_(None))
    run_id: str | None = connection.scalar(wanted.limit(1))
    return run_id


def answered(connection: Connection, limit: int) -> list[str]:
    """The runs that have ended while their changes still wait, in the order in which they ended."""
    return list(connection.scalars(_ANSWERED, {"limit": limit}))


def about(connection: Connection, run_ids: Container[str]) -> set[str]:
    """The requests to waive, reassign or repair in these runs. Changes are few, so they have no index for this."""
    naming_a_run = select(held_changes.c.run_id, held_changes.c.body).where(held_changes.c.body.contains('"run_id"'))
    found = connection.execute(naming_a_run.execution_options(yield_per=_ROWS_AT_ONCE))
    return {row.run_id for row in found if _CHANGE.load(row.body).arguments.get("run_id") in run_ids}


def close(
    connection: Connection, run_id: str, status: Status, *, error: str | None = None, key_id: str | None = None
) -> bool:
    """Returns False if it had been closed before."""
    closing = update(held_changes).where(held_changes.c.run_id == run_id, _WAITING)
    return bool(connection.execute(closing.values(status=status, error=error, key_id=key_id)).rowcount)


def forget_key(connection: Connection, run_id: str) -> None:
    connection.execute(update(held_changes).where(held_changes.c.run_id == run_id).values(key_id=None))
