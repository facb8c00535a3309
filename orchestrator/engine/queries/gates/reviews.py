"""An open gate as one person reviews it: all that they should see, and what they can do about it."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.core import visibility
from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import eligibility, reassignment
from orchestrator.core.gates.values import material_keys
from orchestrator.core.run import Event, Run, split_activation_id
from orchestrator.core.users import Directory, User
from orchestrator.definition.model.graph import Graph, record_key
from orchestrator.definition.model.policy import Policy
from orchestrator.display import facts
from orchestrator.display.facts import Fact
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import gate_progress
from orchestrator.store.gates import reviews
from orchestrator.store.identity.users import StoredDirectory
from orchestrator.store.lists import listings
from orchestrator.store.runs import large_runs
from orchestrator.store.runs.stored_run import StoredRun
from orchestrator_client import models, values
from orchestrator_client.values import JsonObject

# One more than a card shows, so that it can tell whether there are earlier ones.
_MOST_REMARKS = 11
_MOST_SEAT_HOLDERS = 50
_LARGEST_UNSHOWN_BYTES = 200_000


@dataclass(frozen=True)
class AllowedActions:
    """Which actions are worth offering. Each command still checks for itself."""

    # Whose seats the user can fill with an approval, their own first.
    seats: list[str]
    why_not: str | None
    reject: bool
    waive: bool
    comment: bool
    cancel: bool
    reassign: bool
    # Those whose seats could be handed on, the disabled first.
    seat_holders: list[User]


@dataclass(frozen=True)
class Review:
    reviewer: str
    run_id: str
    workflow_name: str
    is_request: bool
    title: str | None
    label: str
    started_by: str | None
    requested_by: str | None
    gate: models.Gate
    facts: list[Fact]
    # What a signature covers although `show` leaves it out. `signs_more` is set if that was too large to read.
    other_signed: list[Fact]
    signs_more: bool
    # The keys that were answered at this gate in an earlier round.
    answered: frozenset[str]
    # The present value of each key that the gate's forms declare.
    current: JsonObject
    # Changes whenever a decision would be about something else: another activation, stage, subject or value.
    fingerprint: str
    # Once there are votes, only the outcome that they chose.
    approving_outcomes: list[str]
    stages: list[gate_progress.StageProgress]
    outlook: list[tuple[datetime, str]]
    # What saying no would do, as a sentence.
    rejection: str
    # The last things that people have said and done at this node, in earlier rounds too.
    remarks: list[models.Event]
    can: AllowedActions


def at_node(engine: Engine, caller: Caller, run_id: str, node_id: str) -> Review | None:
    """The gate that is open at this node, if there is one."""
    access.require_on_run(engine, caller, run_id, "view", "approve_gates")
    access.check_storable(node_id)
    now = engine.now()
    with engine.database.snapshot() as connection:
        stored = StoredRun.load(connection, run_id, 0, lock=False)
        if stored is None:
            raise no_such_run(run_id)
        run = stored.records.run
        graph = engine.graph(connection, run.workflow_id, run.version)
        gates = [(graph, run, gate) for gate in stored.records.gates.where(node_id=node_id)]
        return next(iter(of_gates(connection, now, caller, gates)), None)


def following(engine: Engine, caller: Caller, activation: str) -> Review | None:
    """That gate, or the one that has since opened at its node."""
    run_id, number = split_activation_id(activation)
    access.require_on_run(engine, caller, run_id, "view", "approve_gates")
    now = engine.now()
    with engine.database.snapshot() as connection:
        stored = StoredRun.load(connection, run_id, 0, lock=False)
        if stored is None:
            return None
        run, gates = stored.records.run, stored.records.gates
        gate = gates.get(number)
        if gate is None and (step := large_runs.ended_step(connection, run_id, number)):
            gate = next(iter(gates.where(node_id=step.node_id)), None)
        graph = engine.graph(connection, run.workflow_id, run.version)
        return of_gates(connection, now, caller, [(graph, run, gate)])[0] if gate else None


def revision(engine: Engine, caller: Caller, run_id: str) -> int:
    """Lets an open page check cheaply whether its run has changed."""
    access.require_on_run(engine, caller, run_id, "view")
    with engine.database.connect() as connection:
        found = listings.revisions(connection, [run_id])
    if not found:
        raise no_such_run(run_id)
    return found[run_id][0]


def of_gates(connection: Connection, now: float, caller: Caller, gates: list[tuple[Graph, Run, Gate]]) -> list[Review]:
    """The caller must be known to see these runs."""
    if not gates:
        return []
    directory = StoredDirectory(connection, now)
    run_ids = {run.id for _, run, _ in gates}
    small = {run.id for _, run, _ in gates if run.state_bytes <= _LARGEST_UNSHOWN_BYTES}
    unsigned = {
        key for graph, _, gate in gates for key in _form_keys(graph.policies[gate.node_id]) - gate.values.keys()
    }
    unsigned |= {record_key(gate.node_id) for _, _, gate in gates}
    state = reviews.state_values(connection, run_ids - small, unsigned) | reviews.state_values(connection, small, None)
    input_keys = reviews.input_keys(connection, small)
    remarks = reviews.remarks(connection, {(run.id, gate.node_id) for _, run, gate in gates}, _MOST_REMARKS)
    return [
        _review(
            caller,
            graph,
            run,
            gate,
            directory,
            state.get(run.id, {}),
            input_keys.get(run.id),
            remarks[run.id, gate.node_id],
        )
        for graph, run, gate in gates
    ]


def _form_keys(policy: Policy) -> frozenset[str]:
    return material_keys.declared(policy.config.form) | material_keys.declared(policy.config.rejection_form)


def _review(
    caller: Caller,
    graph: Graph,
    run: Run,
    gate: Gate,
    directory: Directory,
    state: JsonObject,
    input_keys: list[str] | None,
    remarks: list[Event],
) -> Review:
    """`input_keys` is None for a large run, of whose state only the forms' keys were read."""
    policy, shown = graph.policies[gate.node_id], views.gate(graph, run, gate, directory)
    known = state | (gate.signed_input or {}) | gate.values
    current = {key: known[key] for key in _form_keys(policy) if key in known}
    displayed = facts.of_gate(policy, gate)
    covered = [] if input_keys is None else [*input_keys, *graph.defaults, *gate.values]
    seen = {key for fact in displayed for key in (fact.entry.key, fact.entry.before)}
    unshown = {key: known[key] for key in covered if key in known and key not in seen}
    earlier_round = state.get(record_key(gate.node_id), {}).get("input", {})
    return Review(
        reviewer=caller.user.name,
        run_id=run.id,
        workflow_name=graph.workflow.name,
        is_request=run.is_request,
        title=None if run.is_request else run.title,
        label=graph.label(gate.node_id),
        started_by=run.started_by,
        requested_by=run.requested_by,
        gate=shown,
        facts=displayed,
        other_signed=facts.of_values(policy, unshown, known, {}),
        signs_more=input_keys is None,
        answered=frozenset(earlier_round.keys() - gate.held.keys()),
        current=current,
        fingerprint=values.digest([shown.activation_id, gate.stage, gate.subject, gate.values | current]),
        approving_outcomes=[gate.votes[0].outcome] if gate.votes else policy.approving_outcomes,
        stages=[] if policy.external else gate_progress.stages(policy, gate, shown, caller.user.name),
        outlook=gate_progress.outlook(policy, gate, shown),
        rejection=wording.rejection(graph, run, shown),
        remarks=[views.event(run.id, event) for event in remarks],
        can=_allowed_actions(caller, run, policy, gate, directory),
    )


def _allowed_actions(caller: Caller, run: Run, policy: Policy, gate: Gate, directory: Directory) -> AllowedActions:
    user = caller.user
    deciding = caller.key_allows("approve_gates") and not (policy.external or gate.unresolved)
    seats = _seats(user, policy, gate, directory) if deciding else []
    reject = deciding and bool(eligibility.find_seat(gate, policy, directory, user, approving=False))
    # The caller is known to see the run, so its `visible_to` is not checked again.
    audience = visibility.audience_of_run(run) | visibility.audience_of_gate(gate, policy)
    granted = visibility.Viewer.of(user, directory).capabilities(None, audience)
    waivable = not (gate.unresolved or eligibility.objection_to_waiver(gate, policy, user))
    return AllowedActions(
        seats=seats,
        why_not=_why_not(user, policy, gate) if deciding and not seats else None,
        reject=reject,
        waive=waivable and not seats and caller.has("manage"),
        comment=visibility.may_comment(user, run, granted, caller.key_allows),
        cancel=caller.has("run"),
        reassign=policy.names_approvers and caller.has("manage"),
        seat_holders=_seat_holders(policy, gate, directory) if policy.names_approvers and caller.has("manage") else [],
    )


def _seat_holders(policy: Policy, gate: Gate, directory: Directory) -> list[User]:
    tags = [tag for stage in gate.stages if stage > gate.stage for tag in gate.panels[stage].approvers]
    tags += eligibility.signing_tags(gate) + gate.heir_tags
    asked = directory.some_members(tags, _MOST_SEAT_HOLDERS)
    holders = (user for user in asked if reassignment.stages_with_a_seat(gate, policy, user))
    return sorted(holders, key=lambda user: (not user.disabled, user.name))[:_MOST_SEAT_HOLDERS]


def _why_not(user: User, policy: Policy, gate: Gate) -> str:
    if user.name in eligibility.spent_names(gate, policy):
        return "Your approval is counted. It now waits for others."
    if user.name in gate.handovers:
        return f"Your place was handed to {gate.handovers[user.name].to}."
    if user.tags & gate.barred:
        return "You cannot approve this, because you asked for it or are excluded from it."
    if barred := eligibility.why_barred(gate, policy, user):
        return f"You cannot approve this: {barred}."
    return "This stage does not ask you."


def _seats(user: User, policy: Policy, gate: Gate, directory: Directory) -> list[str]:
    owners = [user, *(handover.seat for handover in gate.handovers.values()), *directory.delegators(user)]
    names = dict.fromkeys(owner.name for owner in owners)
    return [name for name in names if eligibility.find_seat(gate, policy, directory, user, wanted=name)]
