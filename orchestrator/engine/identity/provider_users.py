"""Turns what a sign-in provider vouches for into a user, with the roles that their groups give."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from orchestrator.core.users import User, find
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, users
from orchestrator.engine.identity.access import Caller
from orchestrator.store import identities
from orchestrator.store import users as stored_users
from orchestrator.store.identities import Identity
from orchestrator.store.users import StoredDirectory
from orchestrator_client import values
from orchestrator_client.errors import Conflict, Forbidden


@dataclass(frozen=True)
class Visitor:
    issuer: str
    subject: str
    email: str | None = None
    email_verified: bool = False
    username: str | None = None
    # None if none of their groups is mapped.
    roles: frozenset[str] | None = None

    @property
    def alias(self) -> str:
        """What an admin gives a user, to say that this is who they are."""
        return f"{self.subject}@oidc"

    @property
    def credential(self) -> str:
        return f"oidc:{self.subject}"

    @property
    def trusted_email(self) -> str | None:
        # Users are found in any letter case, and some other letters fold into ASCII ones.
        return self.email if self.email and self.email_verified and self.email.isascii() else None


def admit(engine: Engine, visitor: Visitor) -> Caller:
    """Raises Forbidden, with what to ask of an admin, if the visitor cannot be given a user."""
    access.check_storable(visitor.subject, visitor.email, visitor.username)
    system = replace(Caller.system("oidc"), credential=visitor.credential)
    with engine.database.connect() as connection:
        known = _known_as(connection, visitor)
    name = known.name if known else _add_user(engine, system, visitor)
    now = engine.now()
    with engine.database.transaction() as connection:
        before = stored_users.lock_user(connection, name)
        assert before, "Users are never removed"
        earlier = identities.of_user(connection, visitor.issuer, before.name)
        _check(before, earlier, visitor)
        given = sorted(visitor.roles or ())
        kept = [role for role in before.roles if role in given or not (earlier and role in earlier.roles)]
        user = replace(before, roles=tuple(dict.fromkeys([*kept, *given])))
        identities.put(connection, Identity(visitor.issuer, visitor.subject, user.name, given))
        if earlier is None or earlier.subject != visitor.subject:
            linked = {"issuer": visitor.issuer, "subject": visitor.subject}
            engine.audit(connection, now, "identity_linked", system.actor, user=user.name, **linked)
        if user != before:
            stored_users.put_user(connection, user)
            described = views.user(user).model_dump(exclude={"name"})
            engine.audit(connection, now, "user_changed", system.actor, user=user.name, **described)
    return Caller(user, visitor.credential)


def _known_as(connection: Connection, visitor: Visitor) -> User | None:
    directory = StoredDirectory(connection, 0)
    # A subject's letter case counts.
    if (named := find(directory, visitor.alias)) and visitor.alias in named.aliases:
        return named
    if identity := identities.of_subject(connection, visitor.issuer, visitor.subject):
        return find(directory, identity.name)
    holder = find(directory, visitor.email) if visitor.email else None
    # A second user for the same person would be barred from nothing that bars the first.
    if holder and not visitor.trusted_email:
        raise _ask_admin(
            "Your provider has not verified your email address, so it cannot say which user you are", visitor
        )
    return holder


def _add_user(engine: Engine, system: Caller, visitor: Visitor) -> str:
    if visitor.roles is None:
        raise _ask_admin("You are not a user here, and none of your groups lets you in", visitor)
    email = visitor.trusted_email
    name = email if email and "/" not in email else _unclaimable_name(visitor)
    with suppress(Conflict):  # They are signing in twice at once.
        users.add(engine, system, User(name, email=email))
    return name


def _unclaimable_name(visitor: Visitor) -> str:
    """People may choose their own username, and a gate may be waiting for somebody of that name."""
    wanted = re.sub(r"[^\w.-]+", "-", (visitor.username or visitor.email or "").partition("@")[0])[:40] or "user"
    return f"{wanted}-{values.digest([visitor.issuer, visitor.subject])[:10]}"


def _check(user: User, earlier: Identity | None, visitor: Visitor) -> None:
    if user.disabled:
        raise Forbidden("Your user is disabled. Ask an admin to enable it.")
    if user.kind != "human":
        raise Forbidden(f"The user '{user.name}' is of kind {user.kind}, and only people sign in. Ask an admin.")
    # An address may have passed to somebody new.
    if earlier and earlier.subject != visitor.subject and visitor.alias not in user.aliases:
        raise _ask_admin("The user with your email address belongs to another account of your provider", visitor)


def _ask_admin(why: str, visitor: Visitor) -> Forbidden:
    return Forbidden(f"{why}. Ask an admin to give your user the alias {visitor.alias}")
