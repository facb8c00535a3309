"""The inbox's list: a line for each open gate, made without a further query for any of them."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from orchestrator.core.run import activation_id
from orchestrator.display import facts
from orchestrator.display.money import Money
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.gates.approvals import OpenGate
from orchestrator_client import models


@dataclass(frozen=True)
class Row:
    run_id: str
    node_id: str
    activation_id: str
    stage: int
    workflow_id: str
    workflow_name: str
    # The run's title, or else the prompt.
    heading: str
    about: str
    requester: str | None
    # The first value that is shown as money.
    amount: Money | None
    opened_at: datetime
    deadline_at: datetime | None
    escalated: bool
    stalled: bool
    signable: bool
    # Whether the caller can decide it together with others.
    selectable: bool


def rows(
    engine: Engine, caller: Caller, *, mine: bool, wanted: Filter, limit: int, cursor: str | None
) -> models.Page[Row]:
    """Most urgent first."""
    show = partial(_row, caller)
    return approvals.listed(engine, caller, show, mine=mine, wanted=wanted, order="urgency", limit=limit, cursor=cursor)


def _row(caller: Caller, each: OpenGate) -> Row:
    graph, run, gate = each.graph, each.run, each.gate
    policy, signable = graph.policies[gate.node_id], each.can_be_signed_by(caller)
    requester = run.requested_by or run.started_by
    # A request's title is its prompt.
    titled = run.title is not None and not run.is_request
    shown = facts.of_gate(policy, gate) if any(entry.kind == "money" for entry in policy.shown) else []
    return Row(
        run_id=run.id,
        node_id=gate.node_id,
        activation_id=activation_id(run.id, gate.number),
        stage=gate.stage,
        workflow_id=run.workflow_id,
        workflow_name=graph.workflow.name,
        heading=run.title or gate.prompt.strip() or graph.label(gate.node_id),
        about=" · ".join(filter(None, [requester, gate.prompt if titled else graph.workflow.name])),
        requester=requester,
        amount=next((fact.money for fact in shown if fact.entry.kind == "money" and fact.money), None),
        opened_at=views.moment(gate.opened_at),
        deadline_at=views.moment_or_none(gate.shown_deadline_at),
        escalated=gate.escalated,
        stalled=gate.stalled,
        signable=signable,
        selectable=signable and policy.allows_bulk,
    )
