"""The client's methods for users, keys and delegations."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import TypedDict, Unpack

from orchestrator_client import models
from orchestrator_client.blocking import call, iterator
from orchestrator_client.transport import Transport, segment


class UserFields(TypedDict, total=False):
    roles: list[str]
    kind: str
    email: str | None
    aliases: list[str]
    disabled: bool


class UserMethods(Transport):
    @iterator
    def users(self) -> AsyncIterator[models.User]:
        return self._list(models.User, "/api/users")

    @call
    async def add_user(self, name: str, **fields: Unpack[UserFields]) -> models.User:
        return models.User.model_validate(await self.request("POST", "/api/users", {"name": name, **fields}))

    @call
    async def change_user(self, name: str, **fields: Unpack[UserFields]) -> models.User:
        """Fields that are left out stay as they are."""
        return models.User.model_validate(await self.request("PATCH", _user_route(name), dict(fields)))

    @iterator
    def keys(self, name: str) -> AsyncIterator[models.Key]:
        return self._list(models.Key, f"{_user_route(name)}/keys")

    @call
    async def create_key(
        self, name: str, capabilities: list[str] | None = None, *, expires_at: datetime | None = None
    ) -> models.NewKey:
        """`expires_at` needs a time zone."""
        expiry = {"expires_at": expires_at.isoformat()} if expires_at else {}
        body = {"capabilities": capabilities, **expiry}
        return models.NewKey.model_validate(await self.request("POST", f"{_user_route(name)}/keys", body))

    @call
    async def revoke_key(self, key_id: str) -> None:
        await self.request("DELETE", f"/api/keys/{segment(key_id)}")

    @iterator
    def delegations(self, user: str | None = None) -> AsyncIterator[models.Delegation]:
        return self._list(models.Delegation, "/api/delegations", {"user": user})

    @call
    async def add_delegation(
        self, delegate: str, ends_at: datetime, *, starts_at: datetime | None = None, user: str | None = None
    ) -> models.Delegation:
        """By default from now, and for the caller."""
        span = {"starts_at": starts_at and starts_at.isoformat(), "ends_at": ends_at.isoformat()}
        body = {"delegate": delegate, "user": user, **span}
        return models.Delegation.model_validate(await self.request("POST", "/api/delegations", body))

    @call
    async def end_delegation(self, delegation_id: str) -> None:
        await self.request("DELETE", f"/api/delegations/{segment(delegation_id)}")


def _user_route(name: str) -> str:
    return f"/api/users/{segment(name)}"
