"""API keys. Only a hash of each token is stored."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, or_, select, update

from orchestrator.core.users import Capability, User
from orchestrator.store import driver_sql
from orchestrator.store.rows import USER
from orchestrator.store.tables import keys
from orchestrator_client import values

_FIELDS = ("id", "name", "capabilities", "created_at", "expires_at", "last_used_at")
_COLUMNS = [keys.c[name] for name in _FIELDS]
_BY_TOKEN = f"SELECT {', '.join(_FIELDS)}, body FROM keys JOIN users USING (name) WHERE token_hash = :hash"


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    capabilities: list[Capability] | None
    created_at: float
    expires_at: float | None = None
    last_used_at: float | None = None


def add(connection: Connection, key: Key, token_hash: str) -> None:
    capabilities = None if key.capabilities is None else values.dumps(key.capabilities)
    connection.execute(keys.insert().values(vars(key) | {"capabilities": capabilities, "token_hash": token_hash}))


def with_holder(connection: Connection, token_hash: str) -> tuple[Key, User] | None:
    for *key, user in driver_sql.run(connection, _BY_TOKEN, {"hash": token_hash}):
        return _key(*key), USER.load(user)
    return None


def find(connection: Connection, key_id: str) -> Key | None:
    row = connection.execute(select(*_COLUMNS).where(keys.c.id == key_id)).first()
    return _key(*row) if row else None


def page(connection: Connection, name: str, after: str, limit: int) -> list[Key]:
    wanted = select(*_COLUMNS).where(keys.c.name == name, keys.c.id > after).order_by(keys.c.id).limit(limit)
    return [_key(*row) for row in connection.execute(wanted)]


def mark_used(connection: Connection, key_id: str, now: float, *, if_before: float) -> None:
    """Of several requests that race to do this, one writes."""
    stale = or_(keys.c.last_used_at.is_(None), keys.c.last_used_at <= if_before)
    connection.execute(update(keys).where(keys.c.id == key_id, stale).values(last_used_at=now))


def replace_token(connection: Connection, key_id: str, token_hash: str) -> Key | None:
    changed = update(keys).where(keys.c.id == key_id).values(token_hash=token_hash)
    row = connection.execute(changed.returning(*_COLUMNS)).first()
    return _key(*row) if row else None


def remove(connection: Connection, key_id: str) -> Key | None:
    row = connection.execute(delete(keys).where(keys.c.id == key_id).returning(*_COLUMNS)).first()
    return _key(*row) if row else None


def _key(key_id: str, name: str, capabilities: str | None, *times: Any) -> Key:
    return Key(key_id, name, None if capabilities is None else values.loads(capabilities), *times)
