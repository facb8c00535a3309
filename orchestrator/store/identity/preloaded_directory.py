"""The core's `Directory` for a page that asks about thousands of gates, each of which may name other users."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select

from orchestrator.core.users import User
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.tables import delegations


class PreloadedDirectory:
    """It reads each tag's members once, and all delegations at once. `pretend` stands in for the user of that name."""

    def __init__(self, connection: Connection, now: float, pretend: User | None = None) -> None:
        self._stored, self._pretend = StoredDirectory(connection, now), pretend
        self._by_tag: dict[str, list[User]] = {}
        self._delegates: dict[str, list[str]] = defaultdict(list)
        in_force = select(delegations).where(delegations.c.starts_at <= now, delegations.c.ends_at > now)
        for row in connection.execute(in_force):
            self._delegates[row.delegator].append(row.delegate)

    def preload(self, tags: Iterable[str]) -> None:
        missing = {tag: list[User]() for tag in tags if tag not in self._by_tag}
        for stored in self._stored.members(missing) if missing else ():
            user = self._pretend if self._pretend and self._pretend.name == stored.name else stored
            for tag in user.tags & missing.keys():
                missing[tag].append(user)
        self._by_tag |= missing

    def members(self, tags: Collection[str]) -> list[User]:
        self.preload(tags)
        found = {user.name: user for tag in tags for user in self._by_tag[tag]}
        return [found[name] for name in sorted(found)]

    def some_members(self, tags: Collection[str], enough: int) -> list[User]:
        self.preload(tags)
        return list({user.name: user for tag in tags for user in self._by_tag[tag][:enough]}.values())

    def delegators(self, delegate: User) -> list[User]:
        return self._stored.delegators(delegate)

    def delegates(self, delegators: Iterable[User]) -> list[User]:
        away = [user for user in delegators if user.name in self._delegates]
        return self._stored.delegates(away) if away else []
