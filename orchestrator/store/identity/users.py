"""Users, and the tags by which gates find them."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, Select, bindparam, delete, select

from orchestrator.core.users import User, find, role_tag, user_tag
from orchestrator.store.database import insert
from orchestrator.store.gates import recounts
from orchestrator.store.rows import USER
from orchestrator.store.tables import delegations, user_tags, users

_NAMES_PER_QUERY = 5_000

_MEMBERS = select(users.c.body).join(user_tags, user_tags.c.name == users.c.name)
_MEMBERS = _MEMBERS.where(user_tags.c.tag.in_(bindparam("wanted", expanding=True)))
_SOME_MEMBERS = _MEMBERS.limit(bindparam("enough"))
# Any number that nothing else locks on.
_ADMINS_LOCK = 7_202_620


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
        self._samples: dict[tuple[frozenset[str], int], list[User]] = {}

    def members(self, tags: Collection[str]) -> list[User]:
        return self._ask(_MEMBERS, frozenset(tags))

    def some_members(self, tags: Collection[str], enough: int) -> list[User]:
        wanted = frozenset(tags)
        if (_MEMBERS, wanted) in self._answers or len(wanted) > _NAMES_PER_QUERY:
            return self.members(wanted)
        if (wanted, enough) not in self._samples:
            bodies = self._connection.scalars(_SOME_MEMBERS, {"wanted": list(wanted), "enough": enough})
            self._samples[wanted, enough] = [USER.load(body) for body in set(bodies)]
        return self._samples[wanted, enough]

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


def find_user(connection: Connection, identity: str) -> User | None:
    """By name, email or alias."""
    return find(_timeless(connection), identity)


def _timeless(connection: Connection) -> StoredDirectory:
    """Only delegations depend on the time, so a question about users alone needs no clock."""
    return StoredDirectory(connection, now=0)


def add_user(connection: Connection, user: User) -> bool:
    """Returns whether the name was free. `put_user` must follow, in the same transaction."""
    added = insert(connection, users).values(name=user.name, body=USER.dump(user)).on_conflict_do_nothing()
    return connection.execute(added.returning(users.c.name)).first() is not None


def lock_user(connection: Connection, identity: str) -> User | None:
    if (user := find_user(connection, identity)) is None:
        return None
    return USER.load(
        connection.execute(select(users.c.body).where(users.c.name == user.name).with_for_update()).one()[0]
    )


def put_user(connection: Connection, user: User) -> str | None:
    """Returns a name, email or alias that is somebody else's, if there is one: then the transaction must fail."""
    this, tagged = users.c.name == user.name, user_tags.c.name == user.name
    before = USER.load(connection.execute(select(users.c.body).where(this)).one()[0])
    had = set(connection.scalars(select(user_tags.c.tag).where(tagged)))
    connection.execute(users.update().where(this).values(body=USER.dump(user)))
    connection.execute(delete(user_tags).where(tagged, user_tags.c.tag.in_(had - user.tags)))
    identities = {user_tag(identity): identity for identity in user.identities}
    # Only new tags are checked, so that two users who share one since an upgrade can still be changed.
    new_identities = identities.keys() - had
    if taken := connection.scalar(select(user_tags.c.tag).where(user_tags.c.tag.in_(new_identities)).limit(1)):
        return identities[taken]
    for tag in sorted(user.tags - had):
        row = insert(connection, user_tags).values(tag=tag, name=user.name, identity=tag if tag in identities else None)
        if connection.execute(row.on_conflict_do_nothing().returning(user_tags.c.tag)).first() is None:
            return identities[tag]
    # Open gates must count their signers again. If the user may now be barred, that is every gate that asks them.
    may_be_barred = new_identities or before.kind != user.kind or not user.decides
    recounts.request(connection, {recounts.STALLED, *(had if may_be_barred else had - user.tags)})
    return None


def has_other_admin(connection: Connection, name: str) -> bool:
    """Needs a transaction. It takes a lock, so that two commands cannot each remove one of the last two admins."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADMINS_LOCK})")
    admins = _timeless(connection).members([role_tag("admin")])
    return any(admin.name != name and not admin.disabled for admin in admins)


def shared_identities(connection: Connection) -> dict[str, list[str]]:
    """The names of the users who share each name, email or alias. Only an upgrade can leave any."""
    second_holders = select(user_tags.c.tag).where(user_tags.c.identity.is_(None), user_tags.c.tag.startswith("user:"))
    holders = select(user_tags.c.tag, user_tags.c.name).where(user_tags.c.tag.in_(second_holders))
    found: dict[str, list[str]] = {}
    for tag, name in connection.execute(holders.order_by(*user_tags.primary_key)):
        found.setdefault(tag.removeprefix("user:"), []).append(name)
    return {identity: names for identity, names in found.items() if len(names) > 1}
