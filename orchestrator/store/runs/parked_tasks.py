"""Celery tasks that wait for approval. A task's own row is locked before its row of `due_tasks` is written."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Select, delete, select, update

from orchestrator.core.parked_tasks import ParkedTask
from orchestrator.core.run import Run
from orchestrator.store.database import insert
from orchestrator.store.rows import Body
from orchestrator.store.runs.batch import Row
from orchestrator.store.tables import due_tasks, parked_tasks
from orchestrator_client import values

_TASK = Body(ParkedTask)


def key(user: str, task_id: str) -> str:
    return values.digest([user, task_id])


def due_row(run: Run, due_at: float) -> Row:
    return {"run_id": run.id, "worker_user": run.started_by, "due_at": due_at}


def add(connection: Connection, task: ParkedTask, task_key: str, name: str, message: str) -> None:
    row = {"run_id": task.run_id, "task_key": task_key, "asked": task.asked, "name": name, "message": message}
    connection.execute(parked_tasks.insert().values(**row, body=_TASK.dump(task)))


def lock_by_keys(connection: Connection, task_keys: Collection[str]) -> list[ParkedTask]:
    wanted = select(parked_tasks.c.body).where(parked_tasks.c.task_key.in_(task_keys))
    return list(map(_TASK.load, connection.scalars(wanted.order_by(parked_tasks.c.run_id).with_for_update())))


def lock(connection: Connection, run_id: str) -> ParkedTask | None:
    body = connection.scalar(select(parked_tasks.c.body).where(parked_tasks.c.run_id == run_id).with_for_update())
    return _TASK.load(body) if body else None


def any_due(connection: Connection, user: str, names: Collection[str], now: float) -> bool:
    return connection.scalar(_due(user, names, now, parked_tasks.c.run_id).limit(1)) is not None


def lock_due(connection: Connection, user: str, names: Collection[str], now: float, limit: int) -> list[ParkedTask]:
    wanted = _due(user, names, now, parked_tasks.c.body).order_by(due_tasks.c.due_at).limit(limit)
    return list(map(_TASK.load, connection.scalars(wanted.with_for_update(skip_locked=True))))


def name_and_message(connection: Connection, run_id: str) -> tuple[str, str]:
    row = connection.execute(select(*parked_tasks.c["name", "message"]).where(parked_tasks.c.run_id == run_id)).one()
    return row.name, row.message


def save(connection: Connection, task: ParkedTask) -> None:
    changed = {"body": _TASK.dump(task)} | ({"message": None} if task.phase == "done" else {})
    connection.execute(update(parked_tasks).where(parked_tasks.c.run_id == task.run_id).values(**changed))


def set_due(connection: Connection, run: Run, due_at: float | None) -> None:
    if due_at is None:
        connection.execute(delete(due_tasks).where(due_tasks.c.run_id == run.id))
    else:
        put = insert(connection, due_tasks).values(**due_row(run, due_at))
        connection.execute(put.on_conflict_do_update(index_elements=["run_id"], set_={"due_at": due_at}))


def remove(connection: Connection, run_id: str) -> None:
    for table in (parked_tasks, due_tasks):
        connection.execute(delete(table).where(table.c.run_id == run_id))


def _due(user: str, names: Collection[str], now: float, column: Any) -> Select[Any]:
    joined = select(column).join_from(due_tasks, parked_tasks, due_tasks.c.run_id == parked_tasks.c.run_id)
    return joined.where(due_tasks.c.worker_user == user, due_tasks.c.due_at <= now, parked_tasks.c.name.in_(names))
