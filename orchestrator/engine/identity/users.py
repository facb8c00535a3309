"""Users and their keys."""

import re
import secrets
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from orchestrator.core.users import ASKED, Capability, User, find
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store import users
from orchestrator.store.users import StoredDirectory
from orchestrator_client import limits, models
from orchestrator_client.errors import Conflict, InvalidRequest, NotFound

_MOST_ROLES_OR_ALIASES = 200
_EMAIL = re.compile(r"[^@\s<>,;\"]+@[^@\s<>,;\"]+")


def add(engine: Engine, caller: Caller, user: User) -> models.User:
    caller.require("manage")
    _check(user)
    now = engine.now()
    with engine.database.transaction() as connection:
        if not users.add_user(connection, user):
            raise Conflict(f"There is already a user '{user.name}'")
        _put(connection, user)
        engine.audit(connection, now, "user_added", caller.actor, user=user.name, **_described(user))
    return views.user(user)


def change(engine: Engine, caller: Caller, identity: str, changes: dict[str, Any]) -> models.User:
    """`changes` has some of a person's fields. A name never changes, since the audit trail and bars rest on it."""
    caller.require("manage")
    access.check_storable(identity)
    now = engine.now()
    with engine.database.transaction() as connection:
        before = users.lock_user(connection, identity)
        if before is None:
            raise _no_such_user(identity)
        if changes.get("name", before.name).casefold() != before.name.casefold():
            raise InvalidRequest("A user's name cannot change; give them an alias, or add a new user")
        fields: dict[str, Any] = {name: tuple(new) if isinstance(new, list) else new for name, new in changes.items()}
        user = replace(replace(before, **fields), name=before.name)
        _check(user)
        if user != before:
            _put(connection, user)
            engine.audit(connection, now, "user_changed", caller.actor, user=user.name, **_described(user))
    return views.user(user)


def listed(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.User]:
    caller.require("manage")
    after = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = users.page_of_users(connection, after or "", limit + 1)
    return paging.page(found, limit, lambda user: user.name, views.user)


def create_key(
    engine: Engine, caller: Caller, identity: str, capabilities: list[Capability] | None = None
) -> models.NewKey:
    caller.require("manage")
    token, now = f"orc_{secrets.token_urlsafe(32)}", engine.now()
    with engine.database.transaction() as connection:
        user = require_user(connection, identity)
        held = user.capabilities | (ASKED if user.decides else frozenset())
        if wider := set(capabilities or ()) - held:
            raise InvalidRequest(f"A key cannot be wider than its user, and '{user.name}' lacks '{min(wider)}'")
        key = users.Key(f"key_{engine.new_id(now)}", user.name, capabilities, now)
        users.add_key(connection, key, access.token_hash(token))
        engine.audit(
            connection, now, "key_created", caller.actor, user=key.name, key_id=key.id, capabilities=capabilities
        )
    return models.NewKey(**dict(_key(key)), token=token)


def keys(
    engine: Engine, caller: Caller, identity: str, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.Key]:
    caller.require("manage")
    after = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = users.page_of_keys(connection, require_user(connection, identity).name, after or "", limit + 1)
    return paging.page(found, limit, lambda key: key.id, _key)


def revoke_key(engine: Engine, caller: Caller, key_id: str) -> None:
    caller.require("manage")
    access.check_storable(key_id)
    now = engine.now()
    with engine.database.transaction() as connection:
        key = users.remove_key(connection, key_id)
        if key is None:
            raise NotFound("There is no key with that id. `orchestrator key list NAME` shows a user's keys.")
        engine.audit(connection, now, "key_revoked", caller.actor, user=key.name, key_id=key.id)


def require_user(connection: Connection, identity: str) -> User:
    access.check_storable(identity)
    if user := find(StoredDirectory(connection, 0), identity):
        return user
    raise _no_such_user(identity)


def _no_such_user(identity: str) -> NotFound:
    return NotFound(f"There is no user '{identity[:80]}'. `orchestrator user list` shows those there are.")


def _check(user: User) -> None:
    access.check_storable(user.identities, list(user.roles))
    if max(len(user.roles), len(user.aliases)) > _MOST_ROLES_OR_ALIASES:
        raise InvalidRequest(f"A user may have at most {_MOST_ROLES_OR_ALIASES} roles, and as many aliases")
    for text in [*user.identities, *user.roles]:
        if not (0 < len(text) <= limits.NAME_CHARACTERS and text.isprintable() and text == text.strip()):
            raise InvalidRequest(
                f"{text[:80]!r} must be 1 to {limits.NAME_CHARACTERS} printable characters, with no space at either end"
            )
    if any(identity.casefold().startswith("system:") for identity in user.identities):
        raise InvalidRequest("Names that start with `system:` are reserved; choose another")
    if "/" in user.name or user.name in (".", ".."):
        raise InvalidRequest("A user's name is part of URLs, so it cannot hold a slash or be dots alone")
    if user.email is not None and not _EMAIL.fullmatch(user.email):
        raise InvalidRequest(f"'{user.email}' is not an email address such as name@example.com")


def _put(connection: Connection, user: User) -> None:
    if taken := users.put_user(connection, user):
        raise Conflict(f"'{taken}' is already another user's name, email or alias, in some letter case")


def _described(user: User) -> dict[str, Any]:
    return views.user(user).model_dump(exclude={"name"})


def _key(key: users.Key) -> models.Key:
    capabilities: list[str] | None = None if key.capabilities is None else list(key.capabilities)
    return models.Key(id=key.id, user=key.name, capabilities=capabilities, created_at=views.moment(key.created_at))
