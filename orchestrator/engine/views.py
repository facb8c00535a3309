"""The core's records as the API shows them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from orchestrator.core import live_steps, outcomes
from orchestrator.core.gates import gate_draft, ladder
from orchestrator.core.gates.records import Gate
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Event, Outcome, Run, Step, activation_id
from orchestrator.core.users import Directory, User
from orchestrator.definition.model.graph import Graph
from orchestrator.store.lists.listings import Contents
from orchestrator_client import models


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def moment_or_none(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)


def all_steps(graph: Graph, contents: Contents) -> list[Step]:
    """Ended and live, in the order created."""
    steps = [*contents.steps.values(), *map(live_steps.gate_step, contents.gates.values())]
    steps += [live_steps.work_step(graph, work) for work in contents.work.values() if work.overtime_of is None]
    return sorted(steps, key=lambda step: step.number)


def run(graph: Graph, contents: Contents, directory: Directory) -> models.Run:
    steps = [
        step(graph, contents.run, each, contents.child_ids, truncated=each.number in contents.truncated_steps)
        for each in all_steps(graph, contents)
    ]
    return models.Run(**_run_fields(graph, contents, directory), steps=steps)


def run_summary(graph: Graph, contents: Contents, directory: Directory) -> models.RunSummary:
    return models.RunSummary(**_run_fields(graph, contents, directory))


def parent(run: Run) -> models.Parent | None:
    return models.Parent(run_id=run.parent.run_id, node_id=run.parent.node_id) if run.parent else None


def outcome(graph: Graph, contents: Contents) -> Outcome | None:
    """Worked out here for a run that ended before outcomes were stored."""
    run, closings = contents.run, contents.closings
    return run.outcome or outcomes.of(graph, run, contents.exits, lambda number: [closings[number]])


def gate(graph: Graph, run: Run, gate: Gate, directory: Directory) -> models.Gate:
    policy = graph.policies[gate.node_id]
    names = [user.name for user in eligibility.eligible(gate, policy, directory)] if policy.names_approvers else None
    deadline = gate.next_deadline
    once_rejected = gate.node_id in run.rejected_gates
    return models.Gate(
        node_id=gate.node_id,
        gate_id=policy.gate_id(gate.node_id),
        type="external" if policy.external else "human",
        prompt=gate.prompt,
        activation_id=activation_id(run.id, gate.number),
        context=gate_draft.context(gate, policy),
        subject=gate.subject,
        stage=gate.stage,
        stage_name=policy.stages[gate.stage].name,
        approvals=gate.approvals,
        approvals_needed=gate.panel.needed,
        eligible=names,
        votes=[
            models.Vote(
                actor=vote.actor,
                stage=vote.stage,
                at=moment(vote.at),
                on_behalf_of=None if vote.seat == vote.person else vote.seat,
            )
            for vote in gate.votes
        ],
        escalated=gate.escalated,
        stalled=gate.stalled,
        opened_at=moment(gate.opened_at),
        deadline_at=moment_or_none(gate.shown_deadline_at),
        on_timeout=ladder.at_deadline(policy, gate, deadline, once_rejected=once_rejected) if deadline else None,
        form=policy.config.form,
        rejection_form=policy.config.rejection_form,
        allowed_outcomes=policy.approving_outcomes,
        rejection_outcomes=policy.rejecting_outcomes,
        subject_type=policy.config.subject_kind,
        unresolved=gate.unresolved,
        earlier_values=gate.earlier_values,
        allow_bulk=policy.allows_bulk and not policy.external,
    )


def pending_gates(graph: Graph, contents: Contents, directory: Directory) -> list[models.Gate]:
    shown = {number: gate(graph, contents.run, each, directory) for number, each in contents.gates.items()}
    for number in contents.truncated_gates:
        shown[number].truncated = True
    return list(shown.values())


def event(run_id: str, event: Event) -> models.Event:
    return models.Event(
        seq=event.seq,
        kind=event.kind,
        at=moment(event.at),
        actor=event.actor,
        credential=event.credential,
        node_id=event.node_id,
        activation_id=None if event.number is None else activation_id(run_id, event.number),
        data=event.data,
    )


def user(user: User) -> models.User:
    return models.User.model_validate(user, from_attributes=True)


def _run_fields(graph: Graph, contents: Contents, directory: Directory) -> dict[str, Any]:
    run = contents.run
    gates = pending_gates(graph, contents, directory)
    queue = [each.node_id for each in gates] + [work.node_id for work in contents.work.values() if not work.withdrawn]
    queue += sorted((node for node, join in contents.joins.items() if join.taken), key=graph.position.__getitem__)
    finished = sorted((exit.number, node_id) for node_id, exit in contents.exits.items() if exit.took is not None)
    return {
        "id": run.id,
        "workflow_id": run.workflow_id,
        "workflow_name": graph.workflow.name,
        "workflow_version": run.version,
        "title": run.title,
        "status": run.status,
        "outcome": outcome(graph, contents),
        "input": contents.input,
        "state": contents.state,
        "output": contents.state if run.status == "success" else None,
        "error": run.error,
        "error_code": run.error_code,
        "started_by": run.started_by,
        "requested_by": run.requested_by,
        "replaced_by": run.replaced_by,
        "parent": parent(run),
        "created_at": moment(run.created_at),
        "finished_at": moment_or_none(run.finished_at),
        "pending_gates": gates,
        "pending_gate": gates[0] if gates and run.status == "paused" else None,
        "checkpoint": models.Checkpoint(queue=queue, completed=[node_id for _, node_id in finished]),
    }


def step(
    graph: Graph, run: Run, step: Step, child_ids: Mapping[int, list[str]], *, truncated: bool = False
) -> models.Step:
    awaits_signal = step.status == "waiting" and step.node_id in graph.signals
    return models.Step(
        id=activation_id(run.id, step.number),
        node_id=step.node_id,
        label=graph.label(step.node_id),
        status=step.status,
        input=None if truncated else step.input,
        output=None if truncated else step.output,
        truncated=truncated,
        error=step.error,
        attempts=step.attempts,
        started_at=moment_or_none(step.started_at),
        finished_at=moment_or_none(step.finished_at),
        outcome=step.outcome,
        waits_for=models.AwaitedSignal.model_validate(step.input) if awaits_signal else None,
        waits_until=moment_or_none(step.waits_until),
        child_run_ids=child_ids.get(step.call, []) if step.call else [],
    )
