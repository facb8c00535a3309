"""Commands between runs, stored until they have been carried out."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exists, func, select, update

from orchestrator.core.families.commands import RunCommand, Sent
from orchestrator.store import driver_sql
from orchestrator.store.rows import Body
from orchestrator.store.runs.batch import Row
from orchestrator.store.tables import commands, runs
from orchestrator.store.tables.families import STOPPING

# The most that one turn applies. The rest are left for the next.
AT_ONCE = 200
# Beat leaves a command to its sender's process for this long, so that the two seldom race.
_GRACE_SECONDS = 1

_BODIES: dict[str, Body[Any]] = {each.kind: Body(each) for each in RunCommand.__subclasses__()}
_WAITING = f"SELECT command_id, kind, body FROM commands WHERE run_id = :address ORDER BY command_id LIMIT {AT_ONCE}"
_DUE = (
    select(commands.c.run_id)
    .where(commands.c.due_at <= bindparam("now"))
    .order_by(commands.c.due_at)
    .limit(bindparam("limit"))
)


def rows(prefix: str, sent: Sequence[Sent], now: float) -> list[Row]:
    """`prefix` is unique to the commit, and sorts after those of the sender's earlier commits."""
    return [
        {
            "run_id": each.to,
            "command_id": f"{prefix}-{index:06}",
            "kind": each.command.kind,
            "due_at": now if each.in_bulk else now + _GRACE_SECONDS,
            "body": _BODIES[each.command.kind].dump(each.command),
        }
        for index, each in enumerate(sent)
    ]


def add(connection: Connection, new: list[Row]) -> None:
    if new:
        connection.execute(commands.insert(), new)


def waiting(connection: Connection, address: str) -> dict[str, RunCommand]:
    """The first commands for this address, by id."""
    found = driver_sql.run(connection, _WAITING, {"address": address})
    return {command_id: _BODIES[kind].load(body) for command_id, kind, body in found}


def is_waiting(connection: Connection, address: str, command: RunCommand) -> bool:
    body = _BODIES[command.kind].dump(command)
    same = exists().where(commands.c.run_id == address, commands.c.kind == command.kind, commands.c.body == body)
    return bool(connection.scalar(select(same)))


def remove(connection: Connection, address: str, ids: Collection[str]) -> None:
    """Does nothing if the address is a stored run's, since only that run's own commit may remove its commands."""
    no_such_run = ~exists().where(runs.c.id == address)
    connection.execute(
        delete(commands).where(commands.c.run_id == address, commands.c.command_id.in_(ids), no_such_run)
    )


def lock(connection: Connection, address: str) -> None:
    """Locks the address until the transaction ends. On SQLite a transaction locks everything already."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(address, 0))))


def due(connection: Connection, now: float, limit: int) -> list[str]:
    """The addresses whose commands have waited longest."""
    return list(dict.fromkeys(connection.scalars(_DUE, {"now": now, "limit": limit})))


def postpone(connection: Connection, address: str, until: float) -> None:
    """Leaves alone those that another process is removing, since waiting for them could deadlock."""
    here = commands.c.run_id == address
    free = select(commands.c.command_id).where(here).with_for_update(skip_locked=True)
    connection.execute(
        update(commands).where(here, commands.c.command_id.in_(free.correlate(None))).values(due_at=until)
    )


def any_stopped(connection: Connection, run_ids: Sequence[str], *, or_failed: bool) -> bool:
    """Whether one of these runs is cancelled, or has a command waiting that cancels it or, if asked, fails it."""
    named = {f"run{index}": run_id for index, run_id in enumerate(run_ids)}
    ids = ", ".join(f":{name}" for name in named)
    stopping = STOPPING if or_failed else f"{STOPPING} AND kind = 'cancel'"
    # The `|| ''` keeps the planner from using the index on status, which holds every cancelled run.
    statement = (
        f"SELECT 1 FROM commands WHERE run_id IN ({ids}) AND {stopping} "
        f"UNION ALL SELECT 1 FROM runs WHERE id IN ({ids}) AND status || '' = 'cancelled' LIMIT 1"
    )
    return bool(driver_sql.run(connection, statement, named))
