"""Who is calling, and what they may see and do."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection

from orchestrator.core import visibility
from orchestrator.core.run import Actor
from orchestrator.core.users import ASKED, ROLES, Capability, User
from orchestrator.core.visibility import Viewer
from orchestrator.core.visibility import admitted as admitted
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.store.definitions import workflows
from orchestrator.store.identity import keys
from orchestrator.store.identity.users import StoredDirectory, find_user
from orchestrator.store.lists import listings
from orchestrator.store.lists.listings import Scope
from orchestrator_client import values
from orchestrator_client.errors import Forbidden, InvalidRequest, Unauthenticated, Unavailable

# A key's use is written at most this often, so that requests do not each cost a commit.
_KEY_USE_SECONDS = 60


@dataclass(frozen=True)
class Caller:
    user: User
    # The key's id, or how else the person proved who they are.
    credential: str | None = None
    # What the key was narrowed to.
    narrowed: frozenset[Capability] | None = None
    # For the control socket, the broker and commands that open the database: whoever reaches those may do anything.
    trusted: bool = False
    # When the key expires.
    expires_at: float | None = None
    # The id of the request that has approved this one command. Only `approved_changes` sets it.
    approved_change: str | None = None

    @classmethod
    def system(cls, surface: str) -> "Caller":
        return cls(User(f"system:{surface}", kind="service", known=False), trusted=True)

    @property
    def actor(self) -> Actor:
        return Actor(self.user.name, self.credential)

    def key_allows(self, capability: Capability) -> bool:
        return self.narrowed is None or capability in self.narrowed

    def has(self, capability: Capability) -> bool:
        """Whether a role grants it. Being asked by a gate grants more, but only on that run."""
        return self.trusted or (capability in self.user.capabilities and self.key_allows(capability))

    def require(self, capability: Capability) -> None:
        if not self.has(capability):
            raise self.lacks(capability)

    def lacks(self, capability: Capability) -> Forbidden:
        if not self.key_allows(capability):
            return Forbidden(f"This key was narrowed and does not have '{capability}'; use one that has")
        roles = " or ".join(role for role, granted in ROLES.items() if capability in granted)
        return Forbidden(f"'{self.user.name}' does not have the capability '{capability}'; it takes the role {roles}")


def token_hash(token: str) -> str:
    """A token is 256 random bits, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(values.storable(token).encode()).hexdigest()


def authenticate(engine: Engine, token: str) -> Caller:
    with engine.database.connect() as connection:
        found = keys.with_holder(connection, token_hash(token))
    if found is None or found[1].disabled:
        raise Unauthenticated("The API key is unknown or revoked, or its user is disabled; ask an admin for a new one")
    return using_key(engine, *found)


def using_key(engine: Engine, key: keys.Key, user: User) -> Caller:
    """Refuses a key that has expired, and records the use of any other."""
    now = engine.now()
    if key.expires_at is not None and key.expires_at <= now:
        expired = datetime.fromtimestamp(key.expires_at, UTC)
        raise Unauthenticated(f"The API key expired at {expired:%Y-%m-%d %H:%M} UTC; ask an admin for a new one")
    if key.last_used_at is None or key.last_used_at <= now - _KEY_USE_SECONDS:
        # A database that takes no writes must not stop requests that only read.
        with suppress(Unavailable), engine.database.transaction() as connection:
            keys.mark_used(connection, key.id, now, if_before=now - _KEY_USE_SECONDS)
    narrowed = None if key.capabilities is None else frozenset(key.capabilities)
    return Caller(user, key.id, narrowed, expires_at=key.expires_at)


def acting_as(engine: Engine, identity: str, credential: str | None = None) -> Caller:
    """For a surface that has authenticated the user itself."""
    with engine.database.connect() as connection:
        user = find_user(connection, values.storable(identity))
    if user is None or user.disabled:
        raise Unauthenticated(f"'{identity[:80]}' is not a user, or is disabled; ask an admin")
    return Caller(user, credential)


def check_storable(*parts: object) -> None:
    """Every command checks what came from outside, so that no surface has to."""
    try:
        for part in parts:
            values.check(part)
    except values.NotJson as fault:
        raise InvalidRequest(str(fault)) from None


def capabilities_on(connection: Connection, now: float, user: User, run_id: str) -> frozenset[Capability]:
    """What a user may do with a run. Nothing, if it does not exist for them."""
    workflow = workflows.of_run(connection, run_id)
    if workflow is None:
        return frozenset()
    visible_to = visibility.strictest(user, workflow.each)
    if user.capabilities >= ASKED and admitted(user, visible_to):
        return user.capabilities  # The run's audience could add nothing.
    viewer = Viewer.of(user, StoredDirectory(connection, now))
    audience = listings.audience_among(connection, run_id, viewer.asked_tags | viewer.own_tags)
    return viewer.capabilities(visible_to, audience)


def require_comment(engine: Engine, caller: Caller, run_id: str) -> None:
    check_storable(run_id)
    if caller.trusted:
        return
    now = engine.now()
    with engine.database.connect() as connection:
        granted = capabilities_on(connection, now, caller.user, run_id)
        run = listings.runs_by_id(connection, [run_id]).get(run_id)
    if run is None or "view" not in granted:
        raise no_such_run(run_id)
    if not visibility.may_comment(caller.user, run, granted, caller.key_allows):
        raise caller.lacks("approve_gates")


def require_on_run(engine: Engine, caller: Caller, run_id: str, *any_of: Capability) -> None:
    check_storable(run_id)
    if caller.trusted or ("admin" in caller.user.roles and any(map(caller.has, any_of))):
        return  # If there is no such run, the command will find out.
    now = engine.now()
    with engine.database.connect() as connection:
        granted = capabilities_on(connection, now, caller.user, run_id)
    if "view" not in granted:
        raise no_such_run(run_id)
    if not any(capability in granted and caller.key_allows(capability) for capability in any_of):
        raise caller.lacks(any_of[0])


def scope(connection: Connection, now: float, caller: Caller) -> Scope:
    """Which runs a list may show."""
    if not caller.key_allows("view"):
        raise caller.lacks("view")
    hidden = hidden_workflows(connection, caller)
    if caller.has("view") and not hidden:
        return Scope([], True, [])
    viewer = Viewer.of(caller.user, StoredDirectory(connection, now))
    return Scope(sorted(viewer.asked_tags), caller.has("view"), hidden, sorted(viewer.own_tags))


def hidden_workflows(connection: Connection, caller: Caller) -> list[str]:
    if "admin" in caller.user.roles:  # The control socket is trusted, and still lists no hidden run.
        return []
    return [each.id for each in workflows.restricted(connection) if not admitted(caller.user, each.visible_to)]
