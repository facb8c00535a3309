"""Delegations as people manage them. `users.StoredDirectory` reads those in force for the rules."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, select

from orchestrator.store.tables import delegations


@dataclass(frozen=True)
class Delegation:
    id: str
    delegator: str
    delegate: str
    starts_at: float
    ends_at: float


def add(connection: Connection, delegation: Delegation) -> None:
    connection.execute(delegations.insert().values(asdict(delegation)))


def given_by(connection: Connection, delegator: str) -> list[Delegation]:
    return [Delegation(*row) for row in connection.execute(select(delegations).filter_by(delegator=delegator))]


def page(connection: Connection, now: float, involving: str | None, after: str, limit: int) -> list[Delegation]:
    """Those that are in force or still to come."""
    wanted = select(delegations).where(delegations.c.ends_at > now, delegations.c.id > after)
    if involving is not None:
        wanted = wanted.where((delegations.c.delegator == involving) | (delegations.c.delegate == involving))
    return [Delegation(*row) for row in connection.execute(wanted.order_by(delegations.c.id).limit(limit))]


def remove(connection: Connection, delegation_id: str) -> Delegation | None:
    row = connection.execute(delete(delegations).filter_by(id=delegation_id).returning(delegations)).first()
    return Delegation(*row) if row else None


def remove_expired(connection: Connection, delegator: str, now: float) -> None:
    connection.execute(delete(delegations).filter_by(delegator=delegator).where(delegations.c.ends_at <= now))
