"""Users and their keys."""

import re
import secrets
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from orchestrator.core.users import ASKED, Capability, User, find, user_tag
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store import keys as stored_keys
from orchestrator.store import users
from orchestrator.store.users import StoredDirectory
from orchestrator_client import limits, models, values
from orchestrator_client.errors import Conflict, Forbidden, InvalidRequest, NotFound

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


def change(
    engine: Engine, caller: Caller, identity: str, changes: dict[str, Any], *, seen: str | None = None
) -> models.User:
    """`changes` has some of a user's fields. A name never changes, since the audit trail and bars rest on it.

    `seen` is the `fingerprint` of the user as a form showed them. The change is refused if they have changed since.
    """
    caller.require("manage")
    access.check_storable(identity)
    now = engine.now()
    with engine.database.transaction() as connection:
        before = users.lock_user(connection, identity)
        if before is None:
            raise _no_such_user(identity)
        if seen not in (None, fingerprint(views.user(before))):
            raise Conflict(
                f"Somebody has changed '{before.name}' since you opened this page, so nothing was saved. "
                "Check their present details, and make your change again"
            )
        if user_tag(changes.get("name", before.name)) != user_tag(before.name):
            raise InvalidRequest("A user's name cannot change; give them an alias, or add a new user")
        fields: dict[str, Any] = {name: tuple(new) if isinstance(new, list) else new for name, new in changes.items()}
        user = replace(replace(before, **fields), name=before.name)
        _check(user)
        if _is_admin(before) and not _is_admin(user) and not users.has_other_admin(connection, user.name):
            raise Conflict(f"'{user.name}' is the only enabled admin; give another user the role admin first")
        if user != before:
            _put(connection, user)
            engine.audit(connection, now, "user_changed", caller.actor, user=user.name, **_described(user))
    return views.user(user)


def fingerprint(user: models.User) -> str:
    return values.digest([user.roles, user.kind, user.email, user.aliases])


def _is_admin(user: User) -> bool:
    return "admin" in user.roles and not user.disabled


def listed(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.User]:
    caller.require("manage")
    after = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = users.page_of_users(connection, after or "", limit + 1)
    return paging.page(found, limit, lambda user: user.name, views.user)


def create_key(
    engine: Engine,
    caller: Caller,
    identity: str,
    capabilities: list[Capability] | None = None,
    expires_at: float | None = None,
) -> models.NewKey:
    """With no `expires_at`, the key expires when the caller's own does."""
    caller.require("manage")
    _check_not_stronger(caller, capabilities, expires_at)
    token, now = f"orc_{secrets.token_urlsafe(32)}", engine.now()
    if expires_at is None:
        expires_at = caller.expires_at
    elif not now < expires_at <= now + limits.DURATION_SECONDS:
        raise InvalidRequest("A key must expire in the future, and within 100 years")
    with engine.database.transaction() as connection:
        user = require_user(connection, identity)
        held = user.capabilities | (ASKED if user.decides else frozenset())
        if wider := set(capabilities or ()) - held:
            raise InvalidRequest(f"A key cannot be wider than its user, and '{user.name}' lacks '{min(wider)}'")
        key = stored_keys.Key(f"key_{engine.new_id(now)}", user.name, capabilities, now, expires_at)
        expiry = {} if expires_at is None else {"expires_at": views.moment(expires_at).isoformat()}
        stored_keys.add(connection, key, access.token_hash(token))
        engine.audit(
            connection,
            now,
            "key_created",
            caller.actor,
            user=key.name,
            key_id=key.id,
            capabilities=capabilities,
            **expiry,
        )
    return models.NewKey(**dict(_key(key)), token=token)


def _check_not_stronger(caller: Caller, capabilities: list[Capability] | None, expires_at: float | None) -> None:
    """This holds for any user's key, since a key with `manage` can add a user who has every role."""
    if caller.narrowed is not None and (capabilities is None or not caller.narrowed.issuperset(capabilities)):
        raise Forbidden(
            "This key was narrowed, and cannot create a stronger one; narrow the new key to some of "
            f"{', '.join(sorted(caller.narrowed))}, or use a key that is not narrowed"
        )
    if caller.expires_at is not None and expires_at is not None and expires_at > caller.expires_at:
        raise Forbidden(
            f"This key expires at {views.moment(caller.expires_at):%Y-%m-%d %H:%M} UTC, and cannot create one that "
            "lasts longer; use a key that does"
        )


def keys(
    engine: Engine, caller: Caller, identity: str, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.Key]:
    caller.require("manage")
    after = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = stored_keys.page(connection, require_user(connection, identity).name, after or "", limit + 1)
    return paging.page(found, limit, lambda key: key.id, _key)


def revoke_key(engine: Engine, caller: Caller, key_id: str) -> None:
    caller.require("manage")
    access.check_storable(key_id)
    now = engine.now()
    with engine.database.transaction() as connection:
        key = stored_keys.remove(connection, key_id)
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
    if any(user_tag(identity).startswith("user:system:") for identity in user.identities):
        raise InvalidRequest("Names that start with `system:` are reserved; choose another")
    if "/" in user.name or user.name in (".", ".."):
        raise InvalidRequest("A user's name is part of URLs, so it cannot hold a slash or be dots alone")
    if user.email is not None and not _EMAIL.fullmatch(user.email):
        raise InvalidRequest(f"'{user.email}' is not an email address such as name@example.com")


def _put(connection: Connection, user: User) -> None:
    if taken := users.put_user(connection, user):
        raise Conflict(f"'{taken}' is already another user's name, email or alias, in some letter case or Unicode form")


def _described(user: User) -> dict[str, Any]:
    return views.user(user).model_dump(exclude={"name"})


def _key(key: stored_keys.Key) -> models.Key:
    capabilities: list[str] | None = None if key.capabilities is None else list(key.capabilities)
    return models.Key(
        id=key.id,
        user=key.name,
        capabilities=capabilities,
        created_at=views.moment(key.created_at),
        expires_at=None if key.expires_at is None else views.moment(key.expires_at),
        last_used_at=None if key.last_used_at is None else views.moment(key.last_used_at),
    )
