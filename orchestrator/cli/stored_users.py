"""The client's methods for users and keys, straight on the database, for when no key or server exists yet."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar, Unpack

from orchestrator.broker.celery_broker import MEMORY_URL, CeleryBroker, create_app
from orchestrator.cli.processes import data_directory
from orchestrator.core.users import User
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import api_keys, users
from orchestrator.engine.identity.access import Caller
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator_client import limits, models
from orchestrator_client.methods.users import UserFields

Item = TypeVar("Item")

_CALLER = Caller.system("cli")


class StoredUsers:
    def __init__(self, data_dir: Path | None, *, create: bool) -> None:
        """On `dev`'s database if there is a `data_dir`, which is made only if `create`."""
        settings = Settings.load()
        if data_dir is None:
            database = Database(settings.required("database_url"), prepare=settings.database_prepared_statements)
            schema.require_current(database)
        else:
            database = data_directory.open_database(data_dir, create=create)
        # Users and keys send no message, so any broker will do.
        self._engine = Engine(database, CeleryBroker(create_app(MEMORY_URL)), settings)

    def users(self) -> Iterator[models.User]:
        return _all(lambda cursor: users.listed(self._engine, _CALLER, limits.PAGE_SIZE, cursor))

    def add_user(self, name: str, **fields: Unpack[UserFields]) -> models.User:
        frozen: dict[str, Any] = {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
        return users.add(self._engine, _CALLER, User(name, **frozen))

    def change_user(self, name: str, **fields: Unpack[UserFields]) -> models.User:
        return users.change(self._engine, _CALLER, name, dict(fields))

    def keys(self, name: str) -> Iterator[models.Key]:
        return _all(lambda cursor: api_keys.listed(self._engine, _CALLER, name, limits.PAGE_SIZE, cursor))

    def create_key(
        self, name: str, capabilities: list[Any] | None = None, *, expires_at: datetime | None = None
    ) -> models.NewKey:
        return api_keys.create(
            self._engine, _CALLER, name, capabilities, expires_at.timestamp() if expires_at else None
        )

    def revoke_key(self, key_id: str) -> None:
        api_keys.revoke(self._engine, _CALLER, key_id)


def _all(page_at: Callable[[str | None], models.Page[Item]]) -> Iterator[Item]:
    page = page_at(None)
    yield from page.items
    while page.next_cursor:
        page = page_at(page.next_cursor)
        yield from page.items
