"""Finds a browser session's user. A session ends on signing out, or when its user or its key is disabled."""

from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.store.gates import gate_endings
from orchestrator.store.identity import ended_sessions, keys
from orchestrator_client.errors import Unauthenticated


def by_key(engine: Engine, key_id: str, since: float) -> Caller:
    with engine.database.connect() as connection:
        key = keys.find(connection, key_id)
    if key is None:
        raise Unauthenticated("The API key that you signed in with was revoked; ask an admin for a new one")
    return access.using_key(engine, key, by_name(engine, key.name, key.id, since).user)


def by_name(engine: Engine, name: str, credential: str | None, since: float) -> Caller:
    caller = access.acting_as(engine, name, credential)
    with engine.database.connect() as connection:
        # Enabling a user again must not hand their old sessions back to whoever took them.
        if gate_endings.user_disabled_since(connection, caller.user.name, since):
            raise Unauthenticated("Your session ended when your user was disabled. Sign in again.")
    return caller


def end(engine: Engine, secret: str, expires_at: float) -> None:
    """From now on, every copy of the session's cookie is refused."""
    now = engine.now()
    with engine.database.transaction() as connection:
        ended_sessions.add(connection, access.token_hash(secret), expires_at, now)


def require_not_ended(engine: Engine, secret: str) -> None:
    with engine.database.connect() as connection:
        if ended_sessions.contains(connection, access.token_hash(secret)):
            raise Unauthenticated("You have signed out of this session. Sign in again.")
