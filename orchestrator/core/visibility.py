"""Who may see a run, and what they may do with it.

A run keeps a set of *audience tags*: whom its gates have asked, and who asked for it. A user has tags to look for in
that set. Single runs, lists and the sandbox all judge by these two sets, through `Viewer`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Run
from orchestrator.core.users import ASKED, Capability, Directory, User, user_tag
from orchestrator.definition.model import names
from orchestrator.definition.model.policy import Policy


def admitted(user: User, visible_to: list[str] | None) -> bool:
    """Whether `visible_to` lets this user see the workflow. Runs that asked them are visible regardless."""
    return visible_to is None or not {"admin", *visible_to}.isdisjoint(user.roles)


def strictest(user: User, restrictions: list[list[str]]) -> list[str] | None:
    """Of the `visible_to` lists that apply to a run and its ancestors, one that shuts this user out, if any does."""
    return next((roles for roles in restrictions if not admitted(user, roles)), None)


def requester_tags(run: Run) -> set[str]:
    """The user tags of whoever started the run, and of its `requested_by`."""
    given = [name for name in (run.started_by, run.requested_by) if name]
    return {user_tag(each) for name in given for each in (name, names.address(name))}


def audience_of_run(run: Run) -> set[str]:
    return {f"own:{tag}" for tag in requester_tags(run)}


def audience_of_gate(gate: Gate, policy: Policy) -> set[str]:
    tags = eligibility.asked_tags(gate, policy)
    return tags | {f"for:{tag}" for tag in tags} if eligibility.delegable(policy) else tags


@dataclass(frozen=True)
class Viewer:
    user: User
    # The audience tags by which a gate may have asked this user, or somebody for whom they stand in.
    asked_tags: frozenset[str]
    # Those that mark a run as their own request.
    own_tags: frozenset[str]

    @classmethod
    def of(cls, user: User, directory: Directory) -> "Viewer":
        asked: set[str] = set()
        if user.decides and user.known:
            lent = (tag for each in directory.delegators(user) if each.decides for tag in each.tags)
            asked = {*user.tags, *(f"for:{tag}" for tag in lent)}
        own = [f"own:{user_tag(each)}" for each in user.identities if user.known]
        return cls(user, frozenset(asked), frozenset(own))

    def capabilities(self, visible_to: list[str] | None, audience: Collection[str]) -> frozenset[Capability]:
        """What they may do with a run that has this audience. Empty if they may not see it."""
        if not self.asked_tags.isdisjoint(audience):
            return self.user.capabilities | ASKED
        if not admitted(self.user, visible_to):
            return frozenset()
        return self.user.capabilities if self.own_tags.isdisjoint(audience) else self.user.capabilities | {"view"}


def may_comment(
    user: User, run: Run, granted: Collection[Capability], key_allows: Callable[[Capability], bool]
) -> bool:
    """Approvers, operators and the run's requesters may comment, but not with a read-only key."""
    is_requester = "view" in granted and not user.tags.isdisjoint(requester_tags(run))
    writing: tuple[Capability, ...] = ("approve_gates", "run")
    return any(key_allows(each) and (is_requester or each in granted) for each in writing)
