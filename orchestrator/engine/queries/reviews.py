"""An open gate as one person reviews it: all that they should see, and what they can do about it."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.alerts import wording
from orchestrator.core.gates import eligibility, material_keys
from orchestrator.core.gates.records import Gate
from orchestrator.core.run import Event, Run
from orchestrator.core.users import Directory, User
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.policy import Policy
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import approvals, gate_progress
from orchestrator.store import listings, reviews
from orchestrator.store.runs import StoredRun
from orchestrator.store.users import StoredDirectory
from orchestrator_client import models, values
from orchestrator_client.values import JsonObject

# One more than a card shows, so that it can tell whether there are earlier ones.
_MOST_REMARKS = 11


@dataclass(frozen=True)
class Powers:
    """Which actions are worth offering. Each command still checks for itself."""

    # Whose places the person can fill with an approval, their own first.
    seats: list[str]
    why_not: str | None
    reject: bool
    waive: bool
    comment: bool
    cancel: bool
    reassign: bool


@dataclass(frozen=True)
class Review:
    reviewer: str
    run_id: str
    workflow_name: str
    label: str
    started_by: str | None
    requested_by: str | None
    gate: models.Gate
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
    can: Powers


def signable(engine: Engine, caller: Caller, limit: int, cursor: str | None = None) -> models.Page[Review]:
    """The gates that the caller can sign now, most urgent first."""
    page = approvals.listed(engine, caller, _parts, mine=True, order="urgency", limit=limit, cursor=cursor)
    return _reviewed(engine, caller, page)


def visible(engine: Engine, caller: Caller, limit: int, cursor: str | None = None) -> models.Page[Review]:
    """The open human gates that the caller may see, most urgent first."""
    return _reviewed(engine, caller, approvals.most_urgent(engine, caller, _parts, limit, cursor))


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


def revision(engine: Engine, caller: Caller, run_id: str) -> int:
    """The cheap way for an open page to learn that its run has moved."""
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
    unsigned = {
        key for graph, _, gate in gates for key in _form_keys(graph.policies[gate.node_id]) - gate.values.keys()
    }
    state = reviews.state_values(connection, run_ids, unsigned)
    remarks = reviews.remarks(connection, {(run.id, gate.node_id) for _, run, gate in gates}, _MOST_REMARKS)
    return [
        _review(caller, graph, run, gate, directory, state[run.id], remarks[run.id, gate.node_id])
        for graph, run, gate in gates
    ]


def _reviewed(engine: Engine, caller: Caller, page: "models.Page[tuple[Graph, Run, Gate]]") -> models.Page[Review]:
    now = engine.now()
    with engine.database.snapshot() as connection:
        return models.Page(items=of_gates(connection, now, caller, page.items), next_cursor=page.next_cursor)


def _parts(each: approvals.OpenGate) -> tuple[Graph, Run, Gate]:
    return each.graph, each.run, each.gate


def _form_keys(policy: Policy) -> frozenset[str]:
    return material_keys.declared(policy.config.form) | material_keys.declared(policy.config.rejection_form)


def _review(
    caller: Caller, graph: Graph, run: Run, gate: Gate, directory: Directory, state: JsonObject, remarks: list[Event]
) -> Review:
    policy, shown = graph.policies[gate.node_id], views.gate(graph, run, gate, directory)
    known = state | (gate.signed_input or {}) | gate.values
    current = {key: known[key] for key in _form_keys(policy) if key in known}
    return Review(
        reviewer=caller.person.name,
        run_id=run.id,
        workflow_name=graph.workflow.name,
        label=graph.label(gate.node_id),
        started_by=run.started_by,
        requested_by=run.requested_by,
        gate=shown,
        current=current,
        fingerprint=values.digest([shown.activation_id, gate.stage, gate.subject, gate.values | current]),
        approving_outcomes=[gate.votes[0].outcome] if gate.votes else policy.approving_outcomes,
        stages=[] if policy.external else gate_progress.stages(policy, gate, shown, caller.person.name),
        outlook=gate_progress.outlook(policy, gate, shown),
        rejection=wording.rejection(graph, run, shown),
        remarks=[views.event(run.id, event) for event in remarks],
        can=_powers(caller, policy, gate, directory),
    )


def _powers(caller: Caller, policy: Policy, gate: Gate, directory: Directory) -> Powers:
    user = caller.person
    deciding = caller.key_allows("approve_gates") and not (policy.external or gate.unresolved)
    seats = _seats(user, policy, gate, directory) if deciding else []
    reject = deciding and bool(eligibility.find_seat(gate, policy, directory, user, approving=False))
    asked = reject or (user.decides and not user.tags.isdisjoint(eligibility.asked_tags(gate, policy)))
    waivable = policy.allows_waiver and not (gate.unresolved or eligibility.bar(gate, policy, user))
    return Powers(
        seats=seats,
        why_not=eligibility.objection(gate, policy, user) if deciding and not seats else None,
        reject=reject,
        waive=waivable and not seats and caller.has("manage"),
        comment=caller.has("run") or caller.has("approve_gates") or (asked and caller.key_allows("approve_gates")),
        cancel=caller.has("run"),
        reassign=policy.names_approvers and caller.has("manage"),
    )


def _seats(user: User, policy: Policy, gate: Gate, directory: Directory) -> list[str]:
    owners = [user, *(handover.seat for handover in gate.handovers.values()), *directory.delegators(user)]
    names = dict.fromkeys(owner.name for owner in owners)
    return [name for name in names if eligibility.find_seat(gate, policy, directory, user, wanted=name)]
