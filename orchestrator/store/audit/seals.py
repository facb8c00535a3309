"""The seals of the audit trail, and the records of why sealed rows were removed."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict

from sqlalchemy import Connection, literal, select, update

from orchestrator.proof.entries import Position
from orchestrator.proof.seals import FIRST_PLACE, Removal, Seal
from orchestrator.store.audit import trail_entries
from orchestrator.store.database import insert
from orchestrator.store.tables import removals, seals

# Each may list a thousand entries.
_SEALS_PER_QUERY = 50

_LAST = select(seals.c.number, seals.c.token, seals.c.until, literal("")).order_by(seals.c.number.desc()).limit(1)


def last(connection: Connection) -> Seal | None:
    """Without its entries."""
    return next((Seal(*row) for row in connection.execute(_LAST)), None)


def in_order(connection: Connection) -> Iterator[Seal]:
    wanted = select(seals).order_by(seals.c.number).limit(_SEALS_PER_QUERY)
    found = connection.execute(wanted).all()
    while found:
        yield from (Seal(number, str(token), str(until), str(entries)) for number, token, until, entries in found)
        found = connection.execute(wanted.where(seals.c.number > found[-1].number)).all()


def add(connection: Connection, seal: Seal) -> bool:
    """Returns False if another process has made the seal with that number."""
    statement = insert(connection, seals).on_conflict_do_nothing().returning(seals.c.number)
    return connection.execute(statement, asdict(seal)).first() is not None


def add_removals(connection: Connection, cause: str, older_than: float, tokens: Mapping[str, str | None]) -> None:
    """`tokens` is by run. A run's decisions may go in several batches, and the last record then covers them all."""
    statement = insert(connection, removals)
    later = {"older_than": statement.excluded.older_than, "token": statement.excluded.token}
    is_later = removals.c.older_than <= statement.excluded.older_than
    statement = statement.on_conflict_do_update(index_elements=list(removals.primary_key), set_=later, where=is_later)
    common = {"cause": cause, "older_than": older_than}
    if tokens:
        connection.execute(statement, [common | {"removed_run": run, "token": tokens[run]} for run in sorted(tokens)])


def removals_of(connection: Connection, run_ids: Collection[str]) -> list[Removal]:
    wanted = select(*removals.c["removed_run", "cause", "token"]).where(removals.c.removed_run.in_(run_ids))
    return [Removal(run_id, cause, token and str(token)) for run_id, cause, token in connection.execute(wanted)]


def unsigned_removals(connection: Connection, cause: str, at_latest: float, limit: int) -> list[tuple[str, float]]:
    """Each one's run, and the time before which it removed entries."""
    wanted = select(*removals.c["removed_run", "older_than"]).where(removals.c.token.is_(None)).limit(limit)
    return list(connection.execute(wanted.where(removals.c.cause == cause, removals.c.older_than <= at_latest)))


def sign_removal(connection: Connection, run_id: str, cause: str, older_than: float, token: str) -> None:
    this = (removals.c.removed_run == run_id, removals.c.cause == cause, removals.c.older_than == older_than)
    connection.execute(update(removals).where(*this).values(token=token))


def last_place(connection: Connection) -> Position:
    """How far the trail is sealed. If the last seal is damaged, every entry counts as unsealed."""
    seal = last(connection)
    try:
        return seal.last_place if seal else FIRST_PLACE
    except (ValueError, TypeError):
        return FIRST_PLACE


def waiting_since(connection: Connection) -> float | None:
    """The time of the oldest entry that no seal covers, if there is one."""
    return trail_entries.oldest_after(connection, last_place(connection))
