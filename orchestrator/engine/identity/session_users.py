"""Who a browser's session stands for now. It lasts no longer than its user, and the key that began it, do."""

from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.store import gate_endings, users
from orchestrator_client.errors import Unauthenticated


def by_key(engine: Engine, key_id: str, since: float) -> Caller:
    with engine.database.connect() as connection:
        key = users.find_key(connection, key_id)
    if key is None:
        raise Unauthenticated("The API key that you signed in with was revoked; ask an admin for a new one")
    narrowed = None if key.capabilities is None else frozenset(key.capabilities)
    return Caller(by_name(engine, key.name, key.id, since).person, key.id, narrowed)


def by_name(engine: Engine, name: str, credential: str | None, since: float) -> Caller:
    caller = access.acting_as(engine, name, credential)
    with engine.database.connect() as connection:
        # Enabling a user again must not hand their old sessions back to whoever took them.
        if gate_endings.user_disabled_since(connection, caller.person.name, since):
            raise Unauthenticated("Your session ended when your user was disabled. Sign in again.")
    return caller
