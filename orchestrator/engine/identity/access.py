"""Who is calling, and what they may see and do."""

import hashlib
from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.core.run import Actor
from orchestrator.core.users import ASKED, ROLES, Capability, User, find
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.store import listings, rows, users, workflows
from orchestrator.store.listings import Scope
from orchestrator.store.users import StoredDirectory
from orchestrator_client import values
from orchestrator_client.errors import Forbidden, InvalidRequest, Unauthenticated


@dataclass(frozen=True)
class Caller:
    person: User
    # The key's id, or how else the person proved who they are.
    credential: str | None = None
    # What the key was narrowed to.
    narrowed: frozenset[Capability] | None = None
    # For the control socket, the broker and commands that open the database: whoever reaches those may do anything.
    trusted: bool = False

    @classmethod
    def system(cls, surface: str) -> "Caller":
        return cls(User(f"system:{surface}", kind="service", known=False), trusted=True)

    @property
    def actor(self) -> Actor:
        return Actor(self.person.name, self.credential)

    def key_allows(self, capability: Capability) -> bool:
        return self.narrowed is None or capability in self.narrowed

    def has(self, capability: Capability) -> bool:
        """Through a role. A gate that asks somebody gives them more, for that run."""
        return self.trusted or (capability in self.person.capabilities and self.key_allows(capability))

    def require(self, capability: Capability) -> None:
        if not self.has(capability):
            raise self.lacks(capability)

    def lacks(self, capability: Capability) -> Forbidden:
        if not self.key_allows(capability):
            return Forbidden(f"This key was narrowed and does not have '{capability}'; use one that has")
        roles = " or ".join(role for role, granted in ROLES.items() if capability in granted)
        return Forbidden(f"'{self.person.name}' does not have the capability '{capability}'; it takes the role {roles}")


def token_hash(token: str) -> str:
    """A token is 256 random bits, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(values.storable(token).encode()).hexdigest()


def authenticate(engine: Engine, token: str) -> Caller:
    with engine.database.connect() as connection:
        found = users.key_holder(connection, token_hash(token))
    if found is None or found[1].disabled:
        raise Unauthenticated("The API key is unknown or revoked, or its user is disabled; ask an admin for a new one")
    key, user = found
    return Caller(user, key.id, None if key.capabilities is None else frozenset(key.capabilities))


def acting_as(engine: Engine, identity: str, credential: str | None = None) -> Caller:
    """For a surface that has itself made sure who this is."""
    with engine.database.connect() as connection:
        user = find(StoredDirectory(connection, 0), values.storable(identity))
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


def admitted(user: User, visible_to: list[str] | None) -> bool:
    """Whether a workflow exists for this person, leaving aside the runs that asked them."""
    return visible_to is None or not {"admin", *visible_to}.isdisjoint(user.roles)


def capabilities_on(connection: Connection, now: float, user: User, run_id: str) -> frozenset[Capability]:
    """What a person may do with a run. Nothing, if it does not exist for them."""
    workflow = workflows.of_run(connection, run_id)
    if workflow is None:
        return frozenset()
    by_role = user.capabilities if admitted(user, workflow.visible_to) else frozenset()
    if by_role >= ASKED or not listings.has_asked(connection, run_id, _asking_tags(connection, now, user)):
        return by_role
    return user.capabilities | ASKED


def require_on_run(engine: Engine, caller: Caller, run_id: str, *any_of: Capability) -> None:
    check_storable(run_id)
    if caller.trusted or ("admin" in caller.person.roles and any(map(caller.has, any_of))):
        return  # If there is no such run, the command will find out.
    now = engine.now()
    with engine.database.connect() as connection:
        granted = capabilities_on(connection, now, caller.person, run_id)
    if "view" not in granted:
        raise no_such_run(run_id)
    if not any(capability in granted and caller.key_allows(capability) for capability in any_of):
        raise caller.lacks(any_of[0])


def scope(connection: Connection, now: float, caller: Caller) -> Scope:
    """Which runs a list may show."""
    if not caller.key_allows("view"):
        raise caller.lacks("view")
    hidden = hidden_workflows(connection, caller)
    everything = caller.has("view") and not hidden
    return Scope([] if everything else _asking_tags(connection, now, caller.person), caller.has("view"), hidden)


def hidden_workflows(connection: Connection, caller: Caller) -> list[str]:
    if "admin" in caller.person.roles:
        return []
    return [each.id for each in workflows.restricted(connection) if not admitted(caller.person, each.visible_to)]


def _asking_tags(connection: Connection, now: float, user: User) -> list[str]:
    """The tags by which a gate may have asked this person, or somebody for whom they stand in."""
    if not (user.decides and user.known):
        return []
    delegators = StoredDirectory(connection, now).delegators(user)
    return [*user.tags, *(rows.delegated(tag) for each in delegators if each.decides for tag in each.tags)]
