"""Which user each of a sign-in provider's subjects is."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, select

from orchestrator.store.tables import identities
from orchestrator_client import values


@dataclass(frozen=True)
class Identity:
    issuer: str
    subject: str
    name: str
    roles: list[str]


def of_subject(connection: Connection, issuer: str, subject: str) -> Identity | None:
    return _find(connection, issuer, identities.c.subject == subject)


def of_user(connection: Connection, issuer: str, name: str) -> Identity | None:
    return _find(connection, issuer, identities.c.name == name)


def put(connection: Connection, identity: Identity) -> None:
    """Takes the place of whatever the subject or the user was linked to. Needs a transaction."""
    either = (identities.c.subject == identity.subject) | (identities.c.name == identity.name)
    connection.execute(delete(identities).where(identities.c.issuer == identity.issuer, either))
    connection.execute(identities.insert().values(vars(identity) | {"roles": values.dumps(identity.roles)}))


def _find(connection: Connection, issuer: str, condition: ColumnElement[bool]) -> Identity | None:
    row = connection.execute(select(identities).where(identities.c.issuer == issuer, condition)).first()
    return Identity(row.issuer, row.subject, row.name, values.loads(row.roles)) if row else None
