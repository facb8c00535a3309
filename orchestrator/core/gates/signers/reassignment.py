"""Reassigning a seat on an open gate, and commenting on it."""

from dataclasses import replace

from orchestrator.core import live_steps
from orchestrator.core.gates import transitions
from orchestrator.core.gates.records import Gate, Handover
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Actor
from orchestrator.core.turn import Turn
from orchestrator.core.users import User, find
from orchestrator.definition.model.policy import Policy
from orchestrator_client.errors import Conflict, InvalidRequest, NotEligible

_MOST_COMMENT_KEYS = 10


def comment(turn: Turn, gate: Gate, text: str, by: Actor, once: str | None = None) -> bool:
    """`once` is a key from the sender. Returns False, and adds nothing, if a recent comment had the same one."""
    if once in gate.comment_keys:
        return False
    if once:
        gate.comment_keys = [*gate.comment_keys, once][-_MOST_COMMENT_KEYS:]
        live_steps.keep_gate(turn, gate)
    turn.announce("gate_commented", gate, by, text=text)
    return True


def reassign(turn: Turn, gate: Gate, leaver_name: str, heir_name: str, reason: str, by: Actor) -> None:
    """Hands over one user's seat at every stage that is left. It adds no seat, and a barred user stays barred."""
    policy = turn.graph.policies[gate.node_id]
    leaver, heir = _user(turn, leaver_name), _user(turn, heir_name)
    if not policy.names_approvers:
        raise Conflict(f"Gate '{gate.node_id}' names no approvers, so nobody has a seat to hand over")
    if heir.name == by.name:
        raise NotEligible("You cannot hand a seat to yourself; ask another admin to")
    if why := eligibility.why_barred(gate, policy, heir):
        raise NotEligible(f"The seat cannot go to '{heir.name}': {why}")
    seats = [seat for seat in _seats(gate, leaver) if _stages_left(gate, policy, seat)]
    if not seats:
        raise Conflict(f"'{leaver.name}' has no seat left on gate '{gate.node_id}'")
    handed = {stage for seat in seats for stage in _stages_left(gate, policy, seat)}
    own = {stage for seat in _seats(gate, heir) for stage in gate.stages if _asks(gate, stage, seat)}
    spent = heir.name in eligibility.spent_names(gate, policy)
    if handed & own or (spent and (gate.stage in handed or policy.config.distinct_approvers)):
        raise Conflict(f"'{heir.name}' already has a seat at that stage, and one person counts once")
    for seat in seats:
        if seat.name == heir.name:
            del gate.handovers[seat.name]
        else:
            gate.handovers[seat.name] = Handover(seat, heir.name, turn.now)
    live_steps.keep_gate(turn, gate)
    turn.announce("gate_reassigned", gate, by, reason=reason, **{"from": leaver.name, "to": heir.name})
    transitions.handle_shortage(turn, gate)


def stages_with_a_seat(gate: Gate, policy: Policy, user: User) -> list[int]:
    """The stages at which this user has a seat that could be handed on."""
    return sorted({stage for seat in _seats(gate, user) for stage in _stages_left(gate, policy, seat)})


def _user(turn: Turn, identity: str) -> User:
    if user := find(turn.directory, identity):
        return user
    raise InvalidRequest(f"No user has the name, email or alias '{identity}'")


def _seats(gate: Gate, user: User) -> list[User]:
    # A disabled user's seat can be reassigned too, since that is the usual reason for reassigning.
    own = [] if user.name in gate.handovers else [replace(user, disabled=False)]
    return own + [handover.seat for handover in gate.handovers.values() if handover.to == user.name]


def _asks(gate: Gate, stage: int, seat: User) -> bool:
    return not seat.tags.isdisjoint(gate.panels[stage].approvers)


def _stages_left(gate: Gate, policy: Policy, seat: User) -> list[int]:
    spent = seat.name in eligibility.spent_names(gate, policy)
    if eligibility.why_barred(gate, policy, seat) or (spent and policy.config.distinct_approvers):
        return []
    now = [gate.stage] if not spent and not seat.tags.isdisjoint(eligibility.signing_tags(gate)) else []
    return now + [stage for stage in gate.stages if stage > gate.stage and _asks(gate, stage, seat)]
