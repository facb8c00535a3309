"""Users and their keys."""

import math
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from orchestrator.core.users import ASKED, Capability, User, user_tag
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, Unit
from orchestrator.engine.identity import access, two_people
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store.identity import keys as stored_keys
from orchestrator.store.identity import user_search, users
from orchestrator_client import limits, models, values
from orchestrator_client.errors import AwaitsApproval, Conflict, Forbidden, InvalidRequest, NotFound

_MOST_ROLES_OR_ALIASES = 200
_EMAIL = re.compile(r"[^@\s<>,;\"]+@[^@\s<>,;\"]+")


def add(engine: Engine, caller: Caller, user: User) -> models.User:
    caller.require("manage")
    _check(user)
    with two_people.reviewed(engine, caller, "add_user", {"name": user.name, **_fields(user)}) as review:
        connection, now = review.unit.connection, review.unit.now
        if not users.add_user(connection, user):
            raise Conflict(f"There is already a user '{user.name}'")
        prompt = f"{caller.user.name} asks to add the user {user.name}."
        review.describe(prompt, lambda: {"user": user.name, **_fields(user)}, basis=None)
        _put(connection, user)
        engine.audit(connection, now, "user_added", caller.actor, user=user.name, **_described(user))
    return views.user(user)


def change(
    engine: Engine, caller: Caller, identity: str, changes: dict[str, Any], *, seen: str | None = None
) -> models.User:
    """`changes` has some of a user's fields. A name never changes, since the audit trail and exclusions refer to it.

    `seen` is the `fingerprint` of the user as a form showed them. The change is refused if they have changed since.
    """
    caller.require("manage")
    access.check_storable(identity)
    may_be_at_once = changes.get("disabled") and two_people.applies(engine, caller) and not caller.approved_change
    if may_be_at_once and (disabled := _disable_at_once(engine, caller, identity, changes, seen)):
        return views.user(disabled)
    return views.user(_change(engine, caller, identity, changes, seen))


def _change(engine: Engine, caller: Caller, identity: str, changes: dict[str, Any], seen: str | None) -> User:
    changes = {name: list(new) if isinstance(new, tuple) else new for name, new in changes.items()}
    with two_people.reviewed(engine, caller, "change_user", {"identity": identity, "changes": changes}) as review:
        before, user = _changed(review.unit.connection, identity, changes, seen)
        if "disabled" in changes:
            user = replace(user, still_counted=False)
        if user != before:
            shown = {"user": user.name, "before": _for_review(before), "after": _for_review(user)}
            review.describe(_prompt(caller, before, user), lambda: shown, basis=shown)
            _store(review.unit, caller, before, user)
    return user


def _disable_at_once(
    engine: Engine, caller: Caller, identity: str, changes: dict[str, Any], seen: str | None
) -> User | None:
    """Needs no approval, but the user is `still_counted` until one is given. None if other fields change too."""
    with engine.unit(engine.now(), locked=True) as unit:
        before, user = _changed(unit.connection, identity, changes, seen)
        if user != replace(before, disabled=True):
            return None
        if user != before:
            user = replace(user, still_counted=True)
            _store(unit, caller, before, user)
    if user.still_counted:
        with suppress(AwaitsApproval):
            _change(engine, caller, user.name, {"disabled": True}, None)
    return user


def _store(unit: Unit, caller: Caller, before: User, user: User) -> None:
    if _is_admin(before) and not _is_admin(user) and not users.has_other_admin(unit.connection, user.name):
        raise Conflict(f"'{user.name}' is the only enabled admin; give another user the role admin first")
    _put(unit.connection, user)
    unit.engine.audit(
        unit.connection, unit.now, "user_changed", caller.actor, user=user.name, **described_change(before, user)
    )


def _prompt(caller: Caller, before: User, user: User) -> str:
    if user == replace(before, still_counted=False):
        return f"{user.name} is disabled. {caller.user.name} asks that gates stop counting them."
    old, new = _fields(before), _fields(user)
    switch = ["disable" if user.disabled else "enable"] if old.pop("disabled") != user.disabled else []
    fields = ", ".join(name for name in old if old[name] != new[name])
    verbs = " and ".join(switch + ([f"change the {fields} of"] if fields else []))
    return f"{caller.user.name} asks to {verbs} the user {user.name}."


def _changed(connection: Connection, identity: str, changes: dict[str, Any], seen: str | None) -> tuple[User, User]:
    """The user as they are, locked, and as they would be."""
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
    return before, user


def fingerprint(user: models.User) -> str:
    return values.digest([user.roles, user.kind, user.email, user.aliases])


def _is_admin(user: User) -> bool:
    return "admin" in user.roles and not user.disabled


def listed(
    engine: Engine, caller: Caller, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None, *, find: str = ""
) -> models.Page[models.User]:
    """`find` keeps those who have each of its words within a name, email, alias or role."""
    caller.require("manage")
    access.check_storable(find)
    after = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = user_search.matching(connection, find[: limits.QUERY_CHARACTERS], after or "", limit + 1)
    return paging.page(found, limit, lambda user: user.name, views.user)


def create_key(
    engine: Engine,
    caller: Caller,
    identity: str,
    capabilities: list[Capability] | None = None,
    expires_at: float | None = None,
    secret: str | None = None,
) -> models.NewKey:
    """With no `expires_at`, the key expires when the caller's own does. `secret` must be as good as a random one."""
    caller.require("manage")
    _check_not_stronger(caller, capabilities, expires_at)
    token, now = token_of(secret) if secret else _new_token(), engine.now()
    if expires_at is None:
        expires_at = caller.expires_at
    elif not now < expires_at <= now + limits.DURATION_SECONDS:
        raise InvalidRequest("A key must expire in the future, and within 100 years")
    arguments = {"identity": identity, "capabilities": capabilities, "expires_at": expires_at}
    with two_people.reviewed(engine, caller, "create_key", arguments) as review:
        connection = review.unit.connection
        user = require_user(connection, identity)
        held = user.capabilities | (ASKED if user.decides else frozenset())
        if wider := set(capabilities or ()) - held:
            raise InvalidRequest(f"A key cannot be wider than its user, and '{user.name}' lacks '{min(wider)}'")
        key = stored_keys.Key(f"key_{engine.new_id(now)}", user.name, capabilities, now, expires_at)
        expiry = {} if expires_at is None else {"expires_at": views.moment(expires_at).isoformat()}
        if user.name != caller.user.name:
            prompt = f"{caller.user.name} asks for a key of {user.name}. Whoever holds it can act as {user.name}."
            shown = {
                "user": user.name,
                **_fields(user),
                "capabilities": "all" if capabilities is None else capabilities,
            }
            review.describe(prompt, lambda: shown | {"expires_at": "never", **expiry}, basis=shown)
            review.key_id = key.id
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


def renew_token(connection: Connection, caller: Caller, key_id: str) -> models.NewKey:
    """Needs a transaction, which must fail if this does."""
    token = _new_token()
    key = stored_keys.replace_token(connection, key_id, access.token_hash(token))
    if key is None:
        raise Conflict("The key has been revoked")
    _check_not_stronger(caller, key.capabilities, key.expires_at or math.inf)
    return models.NewKey(**dict(_key(key)), token=token)


def _new_token() -> str:
    return token_of(secrets.token_urlsafe(32))


def token_of(secret: str) -> str:
    return f"orc_{secret}"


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
    if user := users.find_user(connection, identity):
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
    return views.user(user).model_dump(exclude={"name"}) | ({"still_counted": True} if user.still_counted else {})


def _fields(user: User) -> dict[str, Any]:
    lists = {"roles": list(user.roles), "aliases": list(user.aliases)}
    return {"kind": user.kind, "email": user.email, **lists, "disabled": user.disabled}


def _for_review(user: User) -> dict[str, Any]:
    return _fields(user) | {"counted_by_gates": not user.as_counted.disabled}


def described_change(before: User, user: User) -> dict[str, Any]:
    """For the audit trail: the user as they are now, and under `before` the old value of each field that changed."""
    now = _described(user)
    return now | {"before": {name: old for name, old in _described(before).items() if old != now.get(name)}}


def _key(key: stored_keys.Key) -> models.Key:
    capabilities: list[str] | None = None if key.capabilities is None else list(key.capabilities)
    return models.Key(
        id=key.id,
        user=key.name,
        capabilities=capabilities,
        created_at=views.moment(key.created_at),
        expires_at=views.moment_or_none(key.expires_at),
        last_used_at=views.moment_or_none(key.last_used_at),
    )
