"""The tickets of one `concurrency` line, as the core's `Line`."""

from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, delete, false, func, select, true, update

from orchestrator.core.families.concurrency import Ticket
from orchestrator.store.tables import tickets


@dataclass
class StoredLine:
    connection: Connection
    line: str

    def add(self, ticket: Ticket) -> None:
        self.connection.execute(tickets.insert(), asdict(ticket) | {"line": self.line, "has_turn": False})

    def remove(self, run_id: str, ticket: str) -> None:
        self.connection.execute(delete(tickets).where(_is(run_id, ticket)))

    def grant(self, ticket: Ticket) -> None:
        self.connection.execute(update(tickets).where(_is(ticket.run_id, ticket.ticket)).values(has_turn=True))

    def count_granted(self) -> int:
        held = select(func.count()).where(tickets.c.line == self.line, tickets.c.has_turn == true())
        return self.connection.execute(held).scalar_one()

    def waiting(self, limit: int) -> list[Ticket]:
        wanted = select(*tickets.c["run_id", "ticket", "most_at_once"])
        wanted = wanted.where(tickets.c.line == self.line, tickets.c.has_turn == false())
        return [Ticket(*row) for row in self.connection.execute(wanted.order_by(tickets.c.ticket).limit(limit))]


def _is(run_id: str, ticket: str) -> ColumnElement[bool]:
    return (tickets.c.run_id == run_id) & (tickets.c.ticket == ticket)
