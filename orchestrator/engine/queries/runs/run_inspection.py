"""A run in the control protocol's words. There a run is a `workflow`, and its workflow a `template`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from orchestrator.core import long_texts
from orchestrator.core.gates.decisions import Decided
from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Run, Step, activation_id
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.runs import run_queries
from orchestrator.engine.queries.runs.run_queries import Reading
from orchestrator.store.audit import audit_trail
from orchestrator.store.composition import families
from orchestrator.store.lists import listings
from orchestrator.store.runs import large_runs
from orchestrator.store.runs.large_runs import Room
from orchestrator_client import limits, values
from orchestrator_client.values import JsonObject

_ENDINGS = {"success": "completed", "failed": "failed", "cancelled": "canceled"}
_STEP_STATUSES = {
    "queued": "ready",
    "running": "running",
    "waiting": "running",
    "success": "satisfied",
    "failed": "attempt_failed",
    "skipped": "skipped",
    "superseded": "canceled",
    "cancelled": "canceled",
}
_GATE_STATUSES = {"satisfied": "completed", "rejected": "rejected"}
_EVENT_KINDS = {"gate_voted": "gate", "step_succeeded": "transition", "gate_resolved": "transition"}
# What an output's or a piece of evidence's own row adds to an answer.
_ROW_BYTES = 100
_LEFT_OUT_OF_A_DECISION: JsonObject = {
    **dict.fromkeys(["reason", "subject", "response_hash", "source"]),
    "evidence_ids": [],
    "truncated": True,
}


def instance(run: Run) -> JsonObject:
    parent = run.parent
    return {
        "workflow_id": run.id,
        "template_id": run.workflow_id,
        "template_version": str(run.version),  # Typed clients of the protocol expect text.
        "status": _ENDINGS.get(run.status, "active"),
        "revision": run.revision,
        "terminal_outcome": _ENDINGS.get(run.status, ""),
        **({"parent": {"workflow_id": parent.run_id, "node_id": parent.node_id}} if parent else {}),
    }


def status(engine: Engine, caller: Caller, run_id: str) -> JsonObject:
    access.require_on_run(engine, caller, run_id, "view")
    with engine.database.connect() as connection:
        run = listings.runs_by_id(connection, [run_id]).get(run_id)
    if run is None:
        raise no_such_run(run_id)
    return instance(run)


def inspect(engine: Engine, caller: Caller, run_id: str, *, pending_gates: bool = False) -> JsonObject:
    access.require_on_run(engine, caller, run_id, "view")
    with run_queries.reading(engine, run_id, with_steps=False) as read:
        graph, run = read.graph, read.contents.run
        decisions = list(_gate_rows(read))
        pending = views.pending_gates(graph, read.contents, read.directory) if pending_gates else []
        activations, outputs = _activations_and_outputs(read)
        children = families.child_ids(read.connection, run.id) if run.family else {}
    return {
        "workflow_id": run.id,
        "revision": run.revision,
        "instance": instance(run),
        "activations": activations,
        "gates": decisions,
        "evidence": [
            {"evidence_id": evidence_id, "activation_id": row["activation_id"]}
            for row in decisions
            for evidence_id in row["evidence_ids"]
        ],
        "outputs": outputs,
        **({"children": [child_id for started in children.values() for child_id in started]} if children else {}),
        **({"pending_gates": pending} if pending_gates else {}),
    }


def events(engine: Engine, caller: Caller, run_id: str, after: int, limit: int | None) -> list[JsonObject]:
    """Stops short once the answer is full, so the caller asks again after the last one that it got."""
    found: list[JsonObject] = []
    room = Room()
    while limit is None or len(found) < limit:
        wanted = limits.PAGE_SIZE if limit is None else min(limits.PAGE_SIZE, limit - len(found))
        page = run_queries.events(engine, caller, run_id, after=after, limit=wanted)
        for event in page.items:
            if not room.take(values.size(event)) and found:
                return found
            after, kind = event.seq, _EVENT_KINDS.get(event.kind, event.kind)
            found.append({"sequence": after, **event.model_dump(exclude={"seq"}), "kind": f"workflow.event.{kind}"})
        if page.next_cursor is None:
            break
    return found


def after_decision(engine: Engine, run: Run, decided: Decided) -> JsonObject:
    """For the answer to a gate command, which has checked the caller already."""
    record = decided.record
    if record.closed_gate:
        now = "satisfied" if record.passed_gate else "rejected"
    else:  # The gate may have ended all the same: an edit opens it anew, and a repeat may come after others closed it.
        with engine.database.connect() as connection:
            ended = large_runs.ended_step(connection, run.id, record.number)
            graph = engine.graph(connection, run.workflow_id, run.version)
        now = _activation_status(graph, ended) if ended else "awaiting_gate"
    answer = {"status": _GATE_STATUSES.get(now, "gated"), "activation_status": now}
    if decided.idempotent:
        return answer | {"idempotent": True}
    row = {"gate_instance_id": _gate_instance_id(run, record), "gate_status": record.status}
    return {**answer, **row, "revision": run.revision}


def _activation(graph: Graph, run: Run, step: Step) -> JsonObject:
    status, outcome, pins = _activation_status(graph, step), step.outcome or "", {}
    if policy := graph.policies.get(step.node_id):
        if status == "awaiting_gate":
            outcome = policy.approving_outcomes[0]
        if policy.config.subject_binding is not None and (step.unresolved or step.subject):
            pin = {"unresolved": step.unresolved} if step.unresolved else {"subject": step.subject}
            pins[policy.gate_id(step.node_id)] = pin
    return {
        "activation_id": activation_id(run.id, step.number),
        "node_id": step.node_id,
        "status": status,
        "selected_outcome": outcome,
        "resolved_gates": pins,
    }


def _activation_status(graph: Graph, step: Step) -> str:
    if policy := graph.policies.get(step.node_id):
        if step.status == "waiting":
            return "awaiting_gate"
        if step.outcome is not None:
            return "satisfied" if step.outcome in policy.approving_outcomes else "rejected"
    return _STEP_STATUSES[step.status]


def _gate_rows(read: Reading) -> Iterator[JsonObject]:
    room = Room()
    for record in audit_trail.decisions_of(read.connection, read.contents.run.id):
        if not record.is_automatic:
            row = _gate_row(read.graph, read.contents.run, record)
            row = long_texts.shortened(row) or row
            fits = room.take(values.size(row) + _ROW_BYTES * len(record.evidence_ids))
            yield row if fits else row | _LEFT_OUT_OF_A_DECISION


def _gate_row(graph: Graph, run: Run, record: DecisionRecord) -> JsonObject:
    return {
        "gate_instance_id": _gate_instance_id(run, record),
        "gate_id": graph.policies[record.node_id].gate_id(record.node_id),
        "activation_id": activation_id(run.id, record.number),
        "status": record.status,
        "actor": record.actor,
        "reason": record.reason,
        "subject": record.subject,
        "evidence_ids": record.evidence_ids,
        "response_hash": record.response_hash,
        "source": record.source,
        "decided_at": views.moment(record.at),
    }


def _gate_instance_id(run: Run, record: DecisionRecord) -> str:
    return f"{run.id}-decision-{record.seq}"


def _activations_and_outputs(read: Reading) -> tuple[list[JsonObject], list[JsonObject]]:
    """Only the newest outputs, if not all fit. Leaving out any other would make an old value pass for the latest."""
    graph, run, room = read.graph, read.contents.run, Room()
    activations = {step.number: _activation(graph, run, step) for step in views.all_steps(graph, read.contents)}
    kept: list[Step] = []
    revisions_left_out: Counter[str] = Counter()
    kept_keys: set[str] = set()
    full = False
    for step in large_runs.ended_steps(read.connection, run.id):
        output = step.output if isinstance(step.output, dict) else {}
        size = values.size([output, step.subject]) + _ROW_BYTES * len(output)
        if output or step.subject:
            full = full or not room.take(size)
        if full and (output or step.subject):
            activations[step.number] = _activation(graph, run, replace(step, subject=None)) | {"truncated": True}
            revisions_left_out.update(kept_keys.intersection(output))
        else:
            activations[step.number] = _activation(graph, run, step)
            kept.append(replace(step, input=None, output=output))
            kept_keys.update(output)
    return [activations[number] for number in sorted(activations)], list(_outputs(run, kept[::-1], revisions_left_out))


def _outputs(run: Run, steps: list[Step], revisions: Counter[str]) -> Iterator[JsonObject]:
    """In the order of finishing, so that a key's highest revision is the value that was written last."""
    for step in sorted(steps, key=lambda step: step.finished_at or 0):
        for key, value in step.output.items():
            revisions[key] += 1
            origin = activation_id(run.id, step.number)
            yield {"definition_id": key, "activation_id": origin, "revision": revisions[key], "value": value}
