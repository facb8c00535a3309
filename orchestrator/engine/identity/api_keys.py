"""Creating, listing and revoking API keys."""

import math
import secrets

from sqlalchemy import Connection

from orchestrator.core.users import ASKED, Capability
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access, two_people, users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import paging
from orchestrator.store.identity import keys as stored_keys
from orchestrator_client import limits, models
from orchestrator_client.errors import Conflict, Forbidden, InvalidRequest, NotFound


def create(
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
        user = users.require_user(connection, identity)
        held = user.capabilities | (ASKED if user.decides else frozenset())
        if wider := set(capabilities or ()) - held:
            raise InvalidRequest(f"A key cannot be wider than its user, and '{user.name}' lacks '{min(wider)}'")
        key = stored_keys.Key(f"key_{engine.new_id(now)}", user.name, capabilities, now, expires_at)
        expiry = {} if expires_at is None else {"expires_at": views.moment(expires_at).isoformat()}
        if user.name != caller.user.name:
            prompt = f"{caller.user.name} asks for a key of {user.name}. Whoever holds it can act as {user.name}."
            shown = {
                "user": user.name,
                **users.reviewed_fields(user),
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


def listed(
    engine: Engine, caller: Caller, identity: str, limit: int = limits.DEFAULT_PAGE_SIZE, cursor: str | None = None
) -> models.Page[models.Key]:
    caller.require("manage")
    after = paging.start(limit, cursor, str)
    with engine.database.connect() as connection:
        found = stored_keys.page(connection, users.require_user(connection, identity).name, after or "", limit + 1)
    return paging.page(found, limit, lambda key: key.id, _key)


def revoke(engine: Engine, caller: Caller, key_id: str) -> None:
    caller.require("manage")
    access.check_storable(key_id)
    now = engine.now()
    with engine.database.transaction() as connection:
        key = stored_keys.remove(connection, key_id)
        if key is None:
            raise NotFound("There is no key with that id. `orchestrator key list NAME` shows a user's keys.")
        engine.audit(connection, now, "key_revoked", caller.actor, user=key.name, key_id=key.id)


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
