"""Direct messages in Slack that may yet need updating."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, select

from orchestrator.store.database import insert
from orchestrator.store.tables import runs, slack_messages
from orchestrator_client import values
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class Posted:
    run_id: str
    id: str
    number: int
    stage: int
    person: str
    conversation: str
    timestamp: str
    news: list[str]
    # What it says of the request, and a digest of all that it shows.
    content: JsonObject
    shown: str


def add(connection: Connection, posted: Posted) -> bool:
    """Returns False if the run has been erased meanwhile. Needs a transaction."""
    if connection.scalar(select(runs.c.id).where(runs.c.id == posted.run_id).with_for_update(read=True)) is None:
        return False
    row = {"run_id": posted.run_id, "id": posted.id, "number": posted.number, "body": values.dumps(posted)}
    connection.execute(insert(connection, slack_messages).values(row).on_conflict_do_nothing())
    return True


def find(connection: Connection, run_id: str, message_id: str) -> Posted | None:
    body = connection.scalar(select(slack_messages.c.body).where(_is(run_id, message_id)))
    return Posted(**values.loads(body)) if body else None


def of_gate(connection: Connection, run_id: str, number: int) -> list[Posted]:
    wanted = select(slack_messages.c.body).where(slack_messages.c.run_id == run_id, slack_messages.c.number == number)
    return [Posted(**values.loads(body)) for body in connection.scalars(wanted.order_by(slack_messages.c.id))]


def change(connection: Connection, posted: Posted) -> bool:
    """Returns whether it was still there."""
    changed = slack_messages.update().where(_is(posted.run_id, posted.id)).values(body=values.dumps(posted))
    return connection.execute(changed).rowcount > 0


def remove(connection: Connection, posted: Posted) -> None:
    connection.execute(delete(slack_messages).where(_is(posted.run_id, posted.id)))


def _is(run_id: str, message_id: str) -> ColumnElement[bool]:
    return (slack_messages.c.run_id == run_id) & (slack_messages.c.id == message_id)
