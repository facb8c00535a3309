"""Users, their keys and their delegations."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, Select, bindparam, delete, select

from orchestrator.core.users import Capability, User, user_tag
from orchestrator.store import driver_sql
from orchestrator.store.database import insert
from orchestrator.store.rows import USER
from orchestrator.store.tables import delegations, keys, user_tags, users
from orchestrator_client import values

_NAMES_PER_QUERY = 5_000

_MEMBERS = select(users.c.body).join(user_tags, user_tags.c.name == users.c.name)
_MEMBERS = _MEMBERS.where(user_tags.c.tag.in_(bindparam("wanted", expanding=True)))
_BY_TOKEN = """
SELECT keys.id, keys.name, capabilities, created_at, body FROM keys JOIN users USING (name) WHERE token_hash = :hash
"""
_KEY_COLUMNS = (keys.c.id, keys.c.name, keys.c.capabilities, keys.c.created_at)


def _across_delegations(known: str, wanted: str) -> Select[str]:
    in_force = (delegations.c.starts_at <= bindparam("now")) & (delegations.c.ends_at > bindparam("now"))
    joined = select(users.c.body).join(delegations, delegations.c[wanted] == users.c.name)
    return joined.where(delegations.c[known].in_(bindparam("wanted", expanding=True)), in_force)


_DELEGATORS, _DELEGATES = _across_delegations("delegate", "delegator"), _across_delegations("delegator", "delegate")


class StoredDirectory:
    """The core's `Directory`, for one command or one page: it asks each question once."""

    def __init__(self, connection: Connection, now: float) -> None:
        self._connection, self._now = connection, now
        self._answers: dict[tuple[Select[str], frozenset[str]], list[User]] = {}

    def members(self, tags: Collection[str]) -> list[User]:
        return self._ask(_MEMBERS, frozenset(tags))

    def delegators(self, delegate: User) -> list[User]:
        return self._ask(_DELEGATORS, frozenset([delegate.name]))

    def delegates(self, delegators: Iterable[User]) -> list[User]:
        return self._ask(_DELEGATES, frozenset(user.name for user in delegators))

    def _ask(self, statement: Select[str], wanted: frozenset[str]) -> list[User]:
        if (statement, wanted) not in self._answers:
            names = list(wanted)
            bodies: set[str] = set()
            for start in range(0, len(names), _NAMES_PER_QUERY):
                parameters = {"wanted": names[start : start + _NAMES_PER_QUERY], "now": self._now}
                bodies.update(self._connection.scalars(statement, parameters))
            self._answers[statement, wanted] = sorted(map(USER.load, bodies), key=lambda user: user.name)
        return self._answers[statement, wanted]


def add_user(connection: Connection, user: User) -> bool:
    """Returns whether the name was free. `put_user` must follow, in the same transaction."""
    added = insert(connection, users).values(name=user.name, body=USER.dump(user)).on_conflict_do_nothing()
    return connection.execute(added.returning(users.c.name)).first() is not None


def lock_user(connection: Connection, identity: str) -> User | None:
    name = select(user_tags.c.name).where(user_tags.c.identity == user_tag(identity)).scalar_subquery()
    body = connection.scalar(select(users.c.body).where(users.c.name == name).with_for_update())
    return USER.load(body) if body else None


def put_user(connection: Connection, user: User) -> str | None:
    """Returns a name, email or alias that is somebody else's, if there is one: then the transaction must fail."""
    connection.execute(users.update().where(users.c.name == user.name).values(body=USER.dump(user)))
    connection.execute(delete(user_tags).where(user_tags.c.name == user.name))
    identities = {user_tag(identity): identity for identity in user.identities}
    for tag in sorted(user.tags):
        row = insert(connection, user_tags).values(tag=tag, name=user.name, identity=tag if tag in identities else None)
        if connection.execute(row.on_conflict_do_nothing().returning(user_tags.c.tag)).first() is None:
            return identities[tag]
    return None


def page_of_users(connection: Connection, after: str, limit: int) -> list[User]:
    wanted = select(users.c.body).where(users.c.name > after).order_by(users.c.name).limit(limit)
    return [USER.load(body) for body in connection.scalars(wanted)]


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    capabilities: list[Capability] | None
    created_at: float


def add_key(connection: Connection, key: Key, token_hash: str) -> None:
    capabilities = None if key.capabilities is None else values.dumps(key.capabilities)
    row = {"id": key.id, "name": key.name, "created_at": key.created_at}
    connection.execute(keys.insert().values(**row, capabilities=capabilities, token_hash=token_hash))


def key_holder(connection: Connection, token_hash: str) -> tuple[Key, User] | None:
    for *key, user in driver_sql.run(connection, _BY_TOKEN, {"hash": token_hash}):
        return _key(*key), USER.load(user)
    return None


def find_key(connection: Connection, key_id: str) -> Key | None:
    row = connection.execute(select(*_KEY_COLUMNS).where(keys.c.id == key_id)).first()
    return _key(*row) if row else None


def page_of_keys(connection: Connection, name: str, after: str, limit: int) -> list[Key]:
    wanted = select(*_KEY_COLUMNS).where(keys.c.name == name, keys.c.id > after).order_by(keys.c.id).limit(limit)
    return [_key(*row) for row in connection.execute(wanted)]


def remove_key(connection: Connection, key_id: str) -> Key | None:
    row = connection.execute(delete(keys).where(keys.c.id == key_id).returning(*_KEY_COLUMNS)).first()
    return _key(*row) if row else None


def _key(key_id: str, name: str, capabilities: str | None, created_at: float) -> Key:
    return Key(key_id, name, None if capabilities is None else values.loads(capabilities), created_at)
