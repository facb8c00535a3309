"""Who may sign a gate, and why somebody may not."""

from collections.abc import Iterable, Iterator

from orchestrator.core.gates.records import Gate, Panel
from orchestrator.core.users import Directory, User, user_tag
from orchestrator.definition.model.policy import Policy
from orchestrator_client.errors import NotEligible

_NAMES_IN_A_MESSAGE = 8


def signing_tags(gate: Gate) -> list[str]:
    """The tags of the users whom the current stage asks now."""
    return gate.panel.approvers + (gate.panel.fallbacks if gate.escalated else [])


def asked_tags(gate: Gate, policy: Policy) -> set[str]:
    """The tags of all users whom the gate has named. They may see the run."""
    return named_tags(policy, (gate.panels[stage] for stage in gate.stages)).union(gate.heir_tags)


def named_tags(policy: Policy, panels: Iterable[Panel]) -> set[str]:
    """A gate that names no approvers asks `ANY_APPROVER`, which does not count as naming anybody."""
    return {tag for panel in panels for tag in panel.fallbacks + (panel.approvers if policy.names_approvers else [])}


def spent_names(gate: Gate, policy: Policy) -> set[str]:
    """Those who have used their one signature, or whose seat has been filled."""
    votes = [vote for vote in gate.votes if vote.stage == gate.stage or policy.config.distinct_approvers]
    return {name for vote in votes for name in (vote.person, vote.seat)}


def why_barred(gate: Gate, policy: Policy, user: User, *, approving: bool = True) -> str | None:
    """Why this user cannot decide the gate at any stage, or None. A user who may not approve may still reject."""
    if not user.decides:
        return f"'{user.name}' is {'disabled' if user.disabled else 'only a viewer'}"
    if policy.human_only and user.kind != "human":
        return f"only a human may decide this gate, and '{user.name}' is of kind {user.kind}"
    if not user.known and (policy.names_approvers or policy.bars_anybody or gate.panel.needed > 1):
        return f"'{user.name}' is no user's name, email or alias, and this gate must know who decides"
    if approving and gate.barred and user.tags & gate.barred:
        return f"'{user.name}' asked for this run or is excluded, and so cannot approve"
    return None


def objection(gate: Gate, policy: Policy, seat: User, *, approving: bool = True) -> str | None:
    """Why this user's seat cannot be used at the current stage, or None."""
    if barred := why_barred(gate, policy, seat, approving=approving):
        return barred
    if seat.known and seat.tags.isdisjoint(signing_tags(gate)):
        return f"'{seat.name}' is not an approver of this stage"
    if approving and seat.name in spent_names(gate, policy):
        return f"'{seat.name}' has already signed, and counts once"
    return None


def objection_to_waiver(gate: Gate, policy: Policy, user: User) -> str | None:
    """What keeps this user from passing the gate without its approvals."""
    if not policy.allows_waiver:
        return "it does not allow waiving"
    if user.known and "manage" not in user.capabilities:
        return f"waiving needs the capability 'manage', which '{user.name}' does not have"
    return why_barred(gate, policy, user)


def find_seat(
    gate: Gate, policy: Policy, directory: Directory, user: User, *, approving: bool = True, wanted: str | None = None
) -> User | None:
    """Whose seat this user can fill now: their own before anybody else's, unless one is `wanted`."""
    if why_barred(gate, policy, user, approving=approving) or (approving and user.name in spent_names(gate, policy)):
        return None
    for seat in _seats(gate, policy, directory, user):
        if (wanted is None or user_tag(wanted) in seat.tags) and not objection(gate, policy, seat, approving=approving):
            return seat
    return None


def require_seat(
    gate: Gate, policy: Policy, directory: Directory, user: User, *, approving: bool, wanted: str | None
) -> User:
    if seat := find_seat(gate, policy, directory, user, approving=approving, wanted=wanted):
        return seat
    why = objection(gate, policy, user, approving=approving)
    if wanted is not None:
        why = f"'{user.name}' cannot stand in for '{wanted}' here"
    elif user.name in gate.handovers:
        why = f"the seat of '{user.name}' was handed to '{gate.handovers[user.name].to}'"
    raise refusal(gate, policy, directory, why or f"'{user.name}' has no seat on it")


def refusal(gate: Gate, policy: Policy, directory: Directory, why: str) -> NotEligible:
    """Says who may decide instead."""
    names = [user.name for user in eligible(gate, policy, directory)]
    instead = f"It can be signed by {_listed(names)}" if names else "Nobody can sign it now"
    asked = _listed(tag.replace(":", " ", 1) for tag in signing_tags(gate)) or "nobody"
    return NotEligible(f"Refused at gate '{gate.node_id}': {why}. {instead} (it asks: {asked}).")


def free_seats(gate: Gate, policy: Policy, directory: Directory) -> list[User]:
    """The seats at the current stage that have yet to be filled, including those of `still_counted` users."""
    own = with_own_seat_free(gate, policy, directory.members(signing_tags(gate)))
    return own + [each.seat for each in gate.handovers.values() if not objection(gate, policy, each.seat)]


def with_own_seat_free(gate: Gate, policy: Policy, asked: list[User]) -> list[User]:
    """Of users whom the current stage asks, those who are not barred, and have neither signed nor been reassigned."""
    taken = spent_names(gate, policy).union(gate.handovers)  # Built once, since a role may have thousands of members.
    return [user for user in asked if not (user.name in taken or why_barred(gate, policy, user.as_counted))]


def unknown_names(gate: Gate, directory: Directory) -> set[str]:
    """The tags of the current stage's approvers that match no user: mistyped names, or users who are not added yet."""
    named = {tag for tag in gate.panel.approvers if tag.startswith("user:")} - gate.barred
    return named.difference(*(user.tags for user in directory.members(signing_tags(gate)))) if named else named


def eligible(gate: Gate, policy: Policy, directory: Directory) -> list[User]:
    """Everybody who can still sign the current stage, by name."""
    seats = free_seats(gate, policy, directory)
    own = [seat for seat in seats if seat.name not in gate.handovers and not seat.disabled]
    others = directory.members(gate.heir_tags)
    if delegable(policy):
        others = others + directory.delegates(own)
    standing_in = [user for user in others if find_seat(gate, policy, directory, user)]
    return sorted({user.name: user for user in own + standing_in}.values(), key=lambda user: user.name)


def delegable(policy: Policy) -> bool:
    """A gate that names nobody has no seats that a delegate could fill."""
    return policy.names_approvers and policy.config.allow_delegation


def _seats(gate: Gate, policy: Policy, directory: Directory, user: User) -> Iterator[User]:
    if user.name not in gate.handovers:
        yield user
    yield from (handover.seat for handover in gate.handovers.values() if handover.to == user.name)
    if delegable(policy):
        # Only a delegator's own seat, so delegation does not chain.
        yield from (delegator for delegator in directory.delegators(user) if delegator.name not in gate.handovers)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - _NAMES_IN_A_MESSAGE
    return ", ".join(names[:_NAMES_IN_A_MESSAGE]) + (f" and {more} more" if more > 0 else "")
