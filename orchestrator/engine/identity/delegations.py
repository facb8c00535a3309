"""Delegations: a user names somebody to sign in their place for a span of time."""

from typing import Any

from orchestrator.core.users import User, user_tag
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, two_people, users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store.identity import delegations
from orchestrator.store.identity import users as stored_users
from orchestrator.store.identity.delegations import Delegation
from orchestrator_client import limits, models
from orchestrator_client.errors import Conflict, Forbidden, InvalidRequest, NotFound

_MOST_PER_USER = 100


def add(
    engine: Engine,
    caller: Caller,
    delegate: str,
    *,
    ends_at: float,
    starts_at: float | None = None,
    user: str | None = None,
) -> models.Delegation:
    """`user` is who will be away: the caller, unless an admin names somebody else. It starts now at the earliest."""
    if user is None or user_tag(user) in caller.user.tags:
        _require_own_affairs(caller)
    else:
        caller.require("manage")
    arguments = {"delegate": delegate, "ends_at": ends_at, "starts_at": starts_at, "user": user}
    now = engine.now()
    starts_at = max(now, starts_at or now)
    if not starts_at < ends_at <= now + limits.DURATION_SECONDS:
        raise InvalidRequest("A delegation must end in the future, after it starts, and within 100 years")
    with two_people.reviewed(engine, caller, "add_delegation", arguments) as review:
        connection = review.unit.connection
        absent = users.require_user(connection, caller.user.name if user is None else user)
        stand_in = users.require_user(connection, delegate)
        check_pair(absent, stand_in)
        if stand_in.name == caller.user.name:
            raise Forbidden(f"You cannot make yourself the delegate of '{absent.name}'; ask them, or another admin")
        stored_users.lock_user(connection, absent.name)  # So that racing requests see each other.
        delegations.remove_expired(connection, absent.name, now)
        new = Delegation(f"dlg_{engine.new_id(now)}", absent.name, stand_in.name, starts_at, ends_at)
        _check_room(new, delegations.given_by(connection, absent.name))
        if absent.name != caller.user.name:
            prompt = f"{caller.user.name} asks that {stand_in.name} may sign for {absent.name}."
            shown = _show(new).model_dump(mode="json", exclude={"id"}) | {"roles_lent": list(absent.roles)}
            review.describe(prompt, lambda: shown, basis=[sorted(absent.tags), stand_in.name])
        delegations.add(connection, new)
        engine.audit(connection, now, "delegation_added", caller.actor, **_described(new))
    return _show(new)


def listed(
    engine: Engine,
    caller: Caller,
    *,
    user: str | None = None,
    limit: int = limits.DEFAULT_PAGE_SIZE,
    cursor: str | None = None,
) -> models.Page[models.Delegation]:
    """Those in force or to come that `user` gave or got. By default the caller's own, or everybody's for an admin."""
    after, now = paging.start(limit, cursor, str), engine.now()
    if not caller.has("manage"):
        if user is not None and user_tag(user) not in caller.user.tags:
            raise caller.lacks("manage")
        if not caller.key_allows("view"):
            raise caller.lacks("view")
        user = caller.user.name
    with engine.database.connect() as connection:
        name = None if user is None else users.require_user(connection, user).name
        found = delegations.page(connection, now, name, after or "", limit + 1)
    return paging.page(found, limit, lambda each: each.id, _show)


def end(engine: Engine, caller: Caller, delegation_id: str) -> None:
    """Either of the two may end it, and so may an admin. Votes that were cast under it stand."""
    access.check_storable(delegation_id)
    _require_own_affairs(caller)
    now = engine.now()
    with engine.database.transaction() as connection:
        ended = delegations.remove(connection, delegation_id)
        theirs = ended and (caller.has("manage") or caller.user.name in (ended.delegator, ended.delegate))
        if ended is None or not theirs or ended.ends_at <= now:
            raise NotFound("There is no such delegation, or it is over. `orchestrator delegation list` shows yours.")
        engine.audit(connection, now, "delegation_ended", caller.actor, **_described(ended))


def check_pair(absent: User, stand_in: User) -> None:
    if absent.name == stand_in.name:
        raise InvalidRequest(f"'{absent.name}' cannot be their own delegate; name somebody else")
    for user, remedy in [(absent, "has no place to lend; reassign their gates"), (stand_in, "cannot stand in")]:
        if not user.decides:
            raise InvalidRequest(f"'{user.name}' is {'disabled' if user.disabled else 'only a viewer'}, so {remedy}")


def _require_own_affairs(caller: Caller) -> None:
    if caller.has("manage"):
        return
    # A delegation outlasts the key that made it, and gives the delegate all that the user may sign.
    if caller.narrowed is not None:
        raise Forbidden("A narrowed key cannot change delegations; use one that can do all that its user can")
    if not caller.user.decides:
        raise Forbidden(f"'{caller.user.name}' is only a viewer, and has no place on any gate to delegate")


def _check_room(new: Delegation, existing: list[Delegation]) -> None:
    for each in existing:
        # Otherwise a user could end one delegation and not notice that a second is still in force.
        if each.delegate == new.delegate and each.starts_at < new.ends_at and new.starts_at < each.ends_at:
            raise Conflict(f"'{new.delegate}' already stands in for '{new.delegator}' then; end {each.id} first")
    if len(existing) >= _MOST_PER_USER:
        raise InvalidRequest(f"A user may have at most {_MOST_PER_USER} delegations ahead; end one first")


def _show(delegation: Delegation) -> models.Delegation:
    return models.Delegation(
        id=delegation.id,
        user=delegation.delegator,
        delegate=delegation.delegate,
        starts_at=views.moment(delegation.starts_at),
        ends_at=views.moment(delegation.ends_at),
    )


def _described(delegation: Delegation) -> dict[str, Any]:
    return {"delegation_id": delegation.id, **_show(delegation).model_dump(mode="json", exclude={"id"})}
