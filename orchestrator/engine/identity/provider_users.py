"""Finds or creates the user for an account at the sign-in provider, with the roles that their groups give."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection

from orchestrator.core.users import User
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, users
from orchestrator.engine.identity.access import Caller
from orchestrator.store.identity import identities
from orchestrator.store.identity import users as stored_users
from orchestrator.store.identity.identities import Identity
from orchestrator_client import values
from orchestrator_client.errors import Conflict, Forbidden


@dataclass(frozen=True)
class Account:
    """An account at the sign-in provider."""

    issuer: str
    subject: str
    email: str | None = None
    # The addresses that are known to be this account's, best first.
    trusted_emails: tuple[str, ...] = ()
    username: str | None = None
    # Every name and address in its claims, trusted or not.
    other_names: tuple[str, ...] = ()
    # Whether a new user may be made only if there is a trusted address.
    needs_trusted_email: bool = False
    # None if none of their groups is mapped.
    roles: frozenset[str] | None = None

    @property
    def alias(self) -> str:
        """The alias with which an admin links a user to this account."""
        return f"{self.subject}@oidc"

    @property
    def credential(self) -> str:
        return f"oidc:{self.subject}"


def admit(engine: Engine, account: Account) -> Caller:
    """Raises Forbidden, with what to ask of an admin, if the account cannot be given a user."""
    access.check_storable(account.subject, *account.trusted_emails, *account.other_names)
    system = replace(Caller.system("oidc"), credential=account.credential)
    with engine.database.connect() as connection:
        known = _existing_user(connection, account)
    name = known.name if known else _add_user(engine, system, account)
    now = engine.now()
    with engine.database.transaction() as connection:
        before = stored_users.lock_user(connection, name)
        assert before, "Users are never removed"
        earlier = identities.of_user(connection, account.issuer, before.name)
        _check(before, earlier, account)
        given = sorted(account.roles or ())
        kept = [role for role in before.roles if role in given or not (earlier and role in earlier.roles)]
        user = replace(before, roles=tuple(dict.fromkeys([*kept, *given])))
        if "admin" in before.roles and "admin" not in user.roles:
            _check_other_admin(connection, user)
        identities.put(connection, Identity(account.issuer, account.subject, user.name, given))
        if earlier is None or earlier.subject != account.subject:
            linked = {"issuer": account.issuer, "subject": account.subject}
            engine.audit(connection, now, "identity_linked", system.actor, user=user.name, **linked)
        if user != before:
            stored_users.put_user(connection, user)
            described = users.described_change(before, user)
            engine.audit(connection, now, "user_changed", system.actor, user=user.name, **described)
    return Caller(user, account.credential)


def _existing_user(connection: Connection, account: Account) -> User | None:
    find = partial(stored_users.find_user, connection)
    # Aliases are found in any letter case, but subjects that differ in case are different accounts.
    if (named := find(account.alias)) and account.alias in named.aliases:
        return named
    if identity := identities.of_subject(connection, account.issuer, account.subject):
        return find(identity.name)
    for address in account.trusted_emails:
        if holder := find(address):
            return holder
    # Somebody with two users could approve their own request, so an untrusted match must not lead to a new user.
    for name in account.other_names:
        holder = find(name)
        if holder and name == account.email:
            raise _ask_admin(
                "Your provider has not verified your email address, so it cannot say which user you are", account
            )
        # A user who signs in with another account of this provider is somebody else.
        if holder and not identities.of_user(connection, account.issuer, holder.name):
            raise _ask_admin("You may be a user here already, but your provider has not confirmed that", account)
    return None


def _add_user(engine: Engine, system: Caller, account: Account) -> str:
    if account.roles is None:
        raise _ask_admin("You are not a user here, and none of your groups lets you in", account)
    email = next(iter(account.trusted_emails), None)
    if email is None and account.needs_trusted_email:
        raise _ask_admin(
            "Your provider sent no verified address, so it cannot say whether you are a user here already. "
            "It needs the claims `email` and `xms_edov`",
            account,
        )
    name = email if email and "/" not in email else _name_with_suffix(account)
    with suppress(Conflict):  # They are signing in twice at once.
        users.add(engine, system, User(name, email=email))
    return name


def _name_with_suffix(account: Account) -> str:
    """People may choose their own username, and a gate may be waiting for somebody of that name."""
    wanted = re.sub(r"[^\w.-]+", "-", (account.username or account.email or "").partition("@")[0])[:40] or "user"
    return f"{wanted}-{values.digest([account.issuer, account.subject])[:10]}"


def _check(user: User, earlier: Identity | None, account: Account) -> None:
    if user.disabled:
        raise Forbidden("Your user is disabled. Ask an admin to enable it.")
    if user.kind != "human":
        raise Forbidden(f"The user '{user.name}' is of kind {user.kind}, and only people sign in. Ask an admin.")
    # An address may have passed to somebody new.
    if earlier and earlier.subject != account.subject and account.alias not in user.aliases:
        raise _ask_admin("The user with your email address belongs to another account of your provider", account)


def _check_other_admin(connection: Connection, user: User) -> None:
    """The last admin keeps the role. They cannot sign in with it, because the provider has withdrawn it."""
    if not stored_users.has_other_admin(connection, user.name):
        raise Forbidden(
            "Your groups no longer give you the role admin, but you are the only enabled admin, so nothing was "
            "changed. Have somebody who is in an admin group sign in first, or rejoin that group."
        )


def _ask_admin(why: str, account: Account) -> Forbidden:
    return Forbidden(f"{why}. Ask an admin to give your user the alias {account.alias}")
