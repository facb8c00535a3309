"""A run in the control protocol's words. There a run is a `workflow`, and its workflow a `template`."""

from collections import Counter
from collections.abc import Iterator

from orchestrator.core.gates.decisions import Decided
from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Run, Step, activation_id
from orchestrator.definition.model.graph import Graph
from orchestrator.engine import views
from orchestrator.engine.engine import Engine, no_such_run
from orchestrator.engine.identity import access
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import run_queries
from orchestrator.store import audit_trail, listings
from orchestrator_client import limits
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


def instance(run: Run) -> JsonObject:
    return {
        "workflow_id": run.id,
        "template_id": run.workflow_id,
        "template_version": str(run.version),  # Typed clients of the protocol expect text.
        "status": _ENDINGS.get(run.status, "active"),
        "revision": run.revision,
        "terminal_outcome": _ENDINGS.get(run.status, ""),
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
    with run_queries.reading(engine, run_id) as read:
        graph, run = read.graph, read.contents.run
        records = list(audit_trail.decisions_of(read.connection, run_id))
        open_gates = read.contents.gates.values() if pending_gates else ()
        pending = [views.gate(graph, run, gate, read.people) for gate in open_gates]
    steps = views.all_steps(graph, read.contents)
    decisions = [_gate_row(graph, run, each) for each in records if each.operation not in ("timeout", "policy")]
    return {
        "workflow_id": run.id,
        "revision": run.revision,
        "instance": instance(run),
        "activations": [_activation(graph, run, step) for step in steps],
        "gates": decisions,
        "evidence": [
            {"evidence_id": evidence_id, "activation_id": row["activation_id"]}
            for row in decisions
            for evidence_id in row["evidence_ids"]
        ],
        "outputs": list(_outputs(run, steps)),
        **({"pending_gates": pending} if pending_gates else {}),
    }


def events(engine: Engine, caller: Caller, run_id: str, after: int, limit: int | None) -> list[JsonObject]:
    found: list[JsonObject] = []
    while limit is None or len(found) < limit:
        wanted = limits.PAGE_SIZE if limit is None else min(limits.PAGE_SIZE, limit - len(found))
        page = run_queries.events(engine, caller, run_id, after=after, limit=wanted)
        for event in page.items:
            after, kind = event.seq, _EVENT_KINDS.get(event.kind, event.kind)
            found.append({"sequence": after, **event.model_dump(exclude={"seq"}), "kind": f"workflow.event.{kind}"})
        if page.next_cursor is None:
            break
    return found


def after_decision(engine: Engine, run: Run, decided: Decided) -> JsonObject:
    """For the answer to a gate command, which has checked the caller already."""
    record = decided.record
    if record.closed_gate:
        now = "satisfied" if record.status in ("passed", "waived") else "rejected"
    else:  # An edit has opened the gate anew, perhaps, or others have closed it since the vote that this repeats.
        with run_queries.reading(engine, run.id) as read:
            ended = read.contents.steps.get(record.number)
        now = _activation_status(read.graph, ended) if ended else "awaiting_gate"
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
            pins[policy.config.gate_id or step.node_id] = pin
    return {
        "activation_id": activation_id(run.id, step.number),
        "node_id": step.node_id,
        "status": status,
        "selected_outcome": outcome,
        "resolved_gates": pins,
    }


def _activation_status(graph: Graph, step: Step) -> str:
    if step.node_id in graph.policies:
        if step.status == "waiting":
            return "awaiting_gate"
        if step.output:
            return "satisfied" if step.output["approved"] else "rejected"
    return _STEP_STATUSES[step.status]


def _gate_row(graph: Graph, run: Run, record: DecisionRecord) -> JsonObject:
    return {
        "gate_instance_id": _gate_instance_id(run, record),
        "gate_id": graph.policies[record.node_id].config.gate_id or record.node_id,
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


def _outputs(run: Run, steps: list[Step]) -> Iterator[JsonObject]:
    """In the order of finishing, so that a key's highest revision is the value that was written last."""
    revisions: Counter[str] = Counter()
    for step in sorted(steps, key=lambda step: step.finished_at or 0):
        for key, value in step.output.items() if isinstance(step.output, dict) else ():
            revisions[key] += 1
            origin = activation_id(run.id, step.number)
            yield {"definition_id": key, "activation_id": origin, "revision": revisions[key], "value": value}
