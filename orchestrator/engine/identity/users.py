"""Adding, changing and listing users."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from orchestrator.core.users import User, user_tag
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, Unit
from orchestrator.engine.identity import access, two_people
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store.identity import user_search, users
from orchestrator_client import limits, models, values
from orchestrator_client.errors import AwaitsApproval, Conflict, InvalidRequest, NotFound

_MOST_ROLES_OR_ALIASES = 200
_EMAIL = re.compile(r"[^@\s<>,;\"]+@[^@\s<>,;\"]+")


def add(engine: Engine, caller: Caller, user: User) -> models.User:
    caller.require("manage")
    _check(user)
    with two_people.reviewed(engine, caller, "add_user", {"name": user.name, **reviewed_fields(user)}) as review:
        connection, now = review.unit.connection, review.unit.now
        if not users.add_user(connection, user):
            raise Conflict(f"There is already a user '{user.name}'")
        prompt = f"{caller.user.name} asks to add the user {user.name}."
        review.describe(prompt, lambda: {"user": user.name, **reviewed_fields(user)}, basis=None)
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
    old, new = reviewed_fields(before), reviewed_fields(user)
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


def reviewed_fields(user: User) -> dict[str, Any]:
    lists = {"roles": list(user.roles), "aliases": list(user.aliases)}
    return {"kind": user.kind, "email": user.email, **lists, "disabled": user.disabled}


def _for_review(user: User) -> dict[str, Any]:
    return reviewed_fields(user) | {"counted_by_gates": not user.as_counted.disabled}


def described_change(before: User, user: User) -> dict[str, Any]:
    """For the audit trail: the user as they are now, and under `before` the old value of each field that changed."""
    now = _described(user)
    return now | {"before": {name: old for name, old in _described(before).items() if old != now.get(name)}}
