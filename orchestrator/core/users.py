"""Users as the rules see them, and what their roles let them do."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from orchestrator.definition.model import names

Kind = Literal["human", "agent", "service"]
Capability = Literal["view", "run", "approve_gates", "audit", "manage", "relay", "report"]

ROLES: dict[str, frozenset[Capability]] = {
    "viewer": frozenset({"view"}),
    "approver": frozenset({"view", "approve_gates"}),
    "operator": frozenset({"view", "run"}),
    "auditor": frozenset({"view", "audit"}),
    "admin": frozenset({"view", "run", "approve_gates", "audit", "manage"}),
    "bridge": frozenset({"view", "relay"}),
    "adapter": frozenset({"view", "report"}),
}
# The capabilities that a user gets for a run once one of its gates has asked them.
ASKED: frozenset[Capability] = frozenset({"view", "approve_gates"})


def user_tag(identity: str) -> str:
    """A tag is how a gate names users: by role, or by a name, email or alias in any letter case or Unicode form."""
    return f"user:{names.folded(identity)}"


def role_tag(role: str) -> str:
    return f"role:{role}"


def tag_in_words(tag: str) -> str:
    kind, _, name = tag.partition(":")
    return name if kind == "user" else f"the role {name}"


# The tags that are asked by a gate with no `approvers`.
ANY_APPROVER = [role_tag(role) for role, capabilities in ROLES.items() if "approve_gates" in capabilities]


@dataclass(frozen=True)
class User:
    name: str
    roles: tuple[str, ...] = ()
    kind: Kind = "human"
    email: str | None = None
    aliases: tuple[str, ...] = ()
    disabled: bool = False
    # False for a name that a bridge relayed and that is no user's.
    known: bool = True
    # Disabled by one admin alone. Until a second person confirms that, gates count the user as if they could sign.
    still_counted: bool = False

    @property
    def identities(self) -> list[str]:
        return [self.name, *([self.email] if self.email else []), *self.aliases]

    @property
    def tags(self) -> frozenset[str]:
        return frozenset([*map(user_tag, self.identities), *map(role_tag, self.roles)])

    @property
    def capabilities(self) -> frozenset[Capability]:
        return frozenset(capability for role in self.roles for capability in ROLES.get(role, ()))

    @property
    def decides(self) -> bool:
        """Whether a gate can ask and count this user at all."""
        return not self.disabled and set(self.roles) != {"viewer"}

    @property
    def as_counted(self) -> "User":
        """The user as they count towards the approvals that a stage needs, and towards whether it has enough."""
        return replace(self, disabled=False) if self.still_counted else self


class Directory(Protocol):
    """The users, as they are at the moment of a command."""

    def members(self, tags: Collection[str]) -> list[User]:
        """Everybody who has one of the tags, by name."""

    def some_members(self, tags: Collection[str], enough: int) -> list[User]:
        """Some of `members`, for a caller who needs only so many. It gives at least one, if any exist."""

    def delegators(self, delegate: User) -> list[User]:
        """The users for whom this one stands in now."""

    def delegates(self, delegators: Iterable[User]) -> list[User]:
        """The users who stand in for one of these now."""


def find(directory: Directory, identity: str) -> User | None:
    """Users stored before names were normalised may share a tag. Each is then found by their own spelling."""
    found, spelt = directory.members([user_tag(identity)]), identity.strip().casefold()
    exact = (user for user in found if spelt in map(str.casefold, user.identities))
    return next(exact, found[0]) if found else None
