"""Console sessions that were signed out, kept until their cookies would have expired."""

from sqlalchemy import Connection, delete, select

from orchestrator.store.database import insert
from orchestrator.store.tables import ended_sessions


def add(connection: Connection, session_id: str, expires_at: float, now: float) -> None:
    connection.execute(delete(ended_sessions).where(ended_sessions.c.expires_at < now))
    row = insert(connection, ended_sessions).values(id=session_id, expires_at=expires_at)
    connection.execute(row.on_conflict_do_nothing())


def contains(connection: Connection, session_id: str) -> bool:
    return connection.scalar(select(ended_sessions.c.id).where(ended_sessions.c.id == session_id)) is not None
