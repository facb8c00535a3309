"""Requests that cannot go on: those that depend on one user, and those that have stalled."""

from dataclasses import dataclass, replace
from datetime import datetime

from orchestrator.core.gates.signers import leavers
from orchestrator.core.run import activation_id
from orchestrator.core.users import User, tag_in_words, user_tag
from orchestrator.definition.explain.gate_wording import stage_name
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import suggestions
from orchestrator.engine.queries.gates import approvals, gate_batches
from orchestrator.engine.queries.gates.approvals import OpenGate
from orchestrator.store.identity.preloaded_directory import PreloadedDirectory
from orchestrator.store.lists import gate_lists
from orchestrator_client import limits, models

# So many of the gates that name a user are examined, and as many again of those that name one of their roles.
_MOST_EXAMINED = 2_000
_MOST_NAMED = 6


@dataclass(frozen=True)
class Request:
    run_id: str
    activation_id: str
    heading: str
    workflow_name: str
    label: str
    opened_at: datetime


@dataclass(frozen=True)
class Dependent:
    request: Request
    # The names of the stages at which they have a seat. Empty for a gate with no stages.
    stages: list[str]
    asked_now: bool
    stranded: bool


@dataclass(frozen=True)
class Dependents:
    # Those that would be stranded come first.
    requests: list[Dependent]
    # Whether there are others, or may be.
    more: bool
    # By id, the names of the workflows whose new runs will ask for them by name.
    workflows: dict[str, str]


@dataclass(frozen=True)
class Stalled:
    request: Request
    gate: models.Gate
    # Whom its current stage asks, in words, and those of them who are disabled.
    asks: list[str]
    disabled: list[str]


def depending_on(engine: Engine, caller: Caller, identity: str) -> Dependents:
    """The open gates that ask this user by name, or that too few could sign without them."""
    caller.require("manage")
    with engine.database.snapshot() as connection:
        user = users.require_user(connection, identity)
        own_tags = set(map(user_tag, user.identities))
        by_name, by_role = (
            gate_lists.gates_of_runs_asking(connection, tags, _MOST_EXAMINED)
            for tags in (own_tags, user.tags - own_tags)
        )
        others = PreloadedDirectory(connection, engine.now(), pretend=replace(user, disabled=True))
        gates = gate_batches.read(engine, connection, others, list(dict.fromkeys([*by_name, *by_role])))
        found = sorted(filter(None, (_dependent(each, user) for each in gates)), key=lambda each: not each.stranded)
        naming = {
            workflow_id: graph.workflow.name
            for workflow_id, graph in suggestions.newest_graphs(engine, connection)
            if any(kind == "user" and user_tag(name) in own_tags for kind, name in suggestions.named_by(graph))
        }
    more = len(found) > limits.BULK_DECISIONS or _MOST_EXAMINED in (len(by_name), len(by_role))
    return Dependents(found[: limits.BULK_DECISIONS], more, naming)


def stalled(engine: Engine, caller: Caller, cursor: str | None) -> models.Page[Stalled]:
    """Oldest first."""
    caller.require("manage")
    return approvals.listed(engine, caller, _stalled, stalled=True, cursor=cursor)


def _dependent(each: OpenGate, user: User) -> Dependent | None:
    seats = [
        seat for seat in leavers.seats(each.graph, each.gate, user, each.directory) if seat.personal or seat.stranded
    ]
    if not seats:
        return None
    policy = each.graph.policies[each.gate.node_id]
    stages = [stage_name(policy.stages[seat.stage], seat.stage) for seat in seats] if policy.config.stages else []
    return Dependent(_request(each), stages, seats[0].stage == each.gate.stage, any(seat.stranded for seat in seats))


def _stalled(each: OpenGate) -> Stalled:
    gate = each.gate
    tags = gate.panel.approvers + gate.panel.fallbacks
    holders = each.directory.members(tags + gate.heir_tags)
    disabled = [user.name for user in holders if user.disabled and user.name not in gate.handovers]
    asks = list(map(tag_in_words, tags[:_MOST_NAMED]))
    return Stalled(
        _request(each), each.view().gate, [*asks, "others"] if tags[_MOST_NAMED:] else asks, disabled[:_MOST_NAMED]
    )


def _request(each: OpenGate) -> Request:
    run, gate, label = each.run, each.gate, "" if each.run.is_request else each.graph.label(each.gate.node_id)
    heading = run.title or gate.prompt.strip()[:300] or label
    opened_at = views.moment(gate.opened_at)
    return Request(run.id, activation_id(run.id, gate.number), heading, each.graph.workflow.name, label, opened_at)
