"""The console's forms that have been acted on, so that a second copy of one does nothing."""

from sqlalchemy import Connection, delete, select, update

from orchestrator.store.database import insert
from orchestrator.store.tables import sent_forms

# Longer than a session, with which a form's CSRF token ends.
_KEPT_SECONDS = 2 * 86_400


def claim(connection: Connection, digest: str, now: float) -> bool:
    """Whether this is the first copy."""
    connection.execute(delete(sent_forms).where(sent_forms.c.at < now - _KEPT_SECONDS))
    added = insert(connection, sent_forms).values(digest=digest, at=now).on_conflict_do_nothing()
    return connection.execute(added.returning(sent_forms.c.digest)).first() is not None


def answer(connection: Connection, digest: str) -> str | None:
    stored: str | None = connection.scalar(select(sent_forms.c.answer).where(sent_forms.c.digest == digest))
    return stored


def finish(connection: Connection, digest: str, answer: str) -> None:
    connection.execute(update(sent_forms).where(sent_forms.c.digest == digest).values(answer=answer))


def release(connection: Connection, digest: str) -> None:
    connection.execute(delete(sent_forms).where(sent_forms.c.digest == digest))
