"""Routes for users and their keys."""

from typing import Annotated

from pydantic import Field

from orchestrator.api.rest import routing
from orchestrator.api.rest.changes import HELD
from orchestrator.api.rest.routing import PAGE, Body, Items, Limit, Moment, TheCaller, TheEngine
from orchestrator.core.users import Capability, Kind, User
from orchestrator.engine.identity import api_keys, users
from orchestrator_client import models

router = routing.router("Users")


class UserChanges(Body):
    """Fields that are left out stay as they are."""

    name: str = ""
    roles: Items[str] = []
    kind: Kind = "human"
    email: str | None = None
    aliases: Items[str] = []
    disabled: bool = False


class NewUser(UserChanges):
    name: str


class KeyRequest(Body):
    capabilities: Items[Capability] | None = None
    """Narrows the key. By default it can do all that its user can."""
    expires_at: Annotated[Moment, Field(strict=False)] | None = None
    """By default it never expires, unless the caller's own key does."""


@router.get("/users")
def list_users(
    engine: TheEngine, caller: TheCaller, limit: Limit = PAGE, cursor: str | None = None
) -> models.Page[models.User]:
    return users.listed(engine, caller, limit, cursor)


@router.post("/users", status_code=201, responses=HELD)
def add_user(engine: TheEngine, caller: TheCaller, body: NewUser) -> models.User:
    user = User(body.name, tuple(body.roles), body.kind, body.email, tuple(body.aliases), body.disabled)
    return users.add(engine, caller, user)


@router.patch("/users/{name}", responses=HELD)
def change_user(engine: TheEngine, caller: TheCaller, name: str, body: UserChanges) -> models.User:
    return users.change(engine, caller, name, body.model_dump(exclude_unset=True))


@router.get("/users/{name}/keys")
def list_keys(
    engine: TheEngine, caller: TheCaller, name: str, limit: Limit = PAGE, cursor: str | None = None
) -> models.Page[models.Key]:
    return api_keys.listed(engine, caller, name, limit, cursor)


@router.post("/users/{name}/keys", status_code=201, responses=HELD)
def create_key(engine: TheEngine, caller: TheCaller, name: str, body: KeyRequest | None = None) -> models.NewKey:
    """No key can create one that is wider, or lasts longer, than itself."""
    body = body or KeyRequest()
    expires_at = body.expires_at.timestamp() if body.expires_at else None
    return api_keys.create(engine, caller, name, body.capabilities, expires_at)


@router.delete("/keys/{key_id}", status_code=204)
def revoke_key(engine: TheEngine, caller: TheCaller, key_id: str) -> None:
    api_keys.revoke(engine, caller, key_id)
