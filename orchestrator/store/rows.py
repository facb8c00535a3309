"""The core's records as rows, and back."""

from dataclasses import replace
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from orchestrator.core import long_texts
from orchestrator.core.families.records import Call, Child
from orchestrator.core.gates.records import DecisionRecord, Gate, Receipt
from orchestrator.core.gates.signers import eligibility
from orchestrator.core.run import Event, Exit, Join, Run, Step, Work
from orchestrator.core.signals import waits
from orchestrator.core.users import User, user_tag
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import DEFAULT_QUEUE, CeleryTaskConfig
from orchestrator.definition.model.policy import Policy
from orchestrator.store.runs.batch import Row
from orchestrator.store.tables import runs
from orchestrator_client import limits, values
from orchestrator_client.values import JsonObject

Record = TypeVar("Record")
# Puts gates with no deadline after all that have one, oldest first.
_NO_DEADLINE = 1e11
_SMALL_STEP_BYTES = 1024
_REMARKS = ("gate_commented", "gate_reassigned", "gate_withdrawn")


class Body(Generic[Record]):
    def __init__(self, kind: type[Record]) -> None:
        self._adapter = TypeAdapter(kind)

    def dump(self, record: Record) -> str:
        return self._adapter.serializer.to_json(record).decode()

    def load(self, text: str) -> Record:
        record: Record = self._adapter.validator.validate_json(text)
        return record


RUN, JOIN, EXIT, WORK, GATE = Body(Run), Body(Join), Body(Exit), Body(Work), Body(Gate)
STEP, EVENT, DECISION, USER = Body(Step), Body(Event), Body(DecisionRecord), Body(User)
CALL, CHILD, RECEIPT = Body(Call), Body(Child), Body(Receipt)
RUN_COLUMNS = (runs.c.body, runs.c.revision)


def slot(key: Any) -> Any:
    """A state key may be longer than an index entry."""
    too_long = isinstance(key, str) and len(key) > limits.NAME_CHARACTERS
    return key[: limits.NAME_CHARACTERS] + values.digest(key) if too_long else key


def queue_of(graph: Graph, node_id: str) -> str:
    """Where a node's own task goes. One of our workers sends a `celery_task` on to the user's queue."""
    config = graph.work_config(node_id)
    return DEFAULT_QUEUE if isinstance(config, CeleryTaskConfig) else config.queue


def report_key(gate_id: str, subject: JsonObject) -> str:
    return values.digest([gate_id, subject])


def kind_tag(kind: str) -> str:
    return f"kind:{kind}"


def run_of(row: Any) -> Run:
    """From `RUN_COLUMNS`. A claim raises the revision and leaves the body alone."""
    run = RUN.load(row[0])
    run.revision = row[1]
    return run


def run_row(run: Run) -> Row:
    return {
        "id": run.id,
        "workflow_id": run.workflow_id,
        "status": run.status,
        "revision": run.revision,
        "state_bytes": run.state_bytes,
        "finished_at": run.finished_at,
        "parent_id": run.parent.run_id if run.parent else None,
        "body": RUN.dump(run),
    }


def work_row(run: Run, graph: Graph, work: Work, lease_seconds: float) -> Row:
    return {
        "run_id": run.id,
        "number": work.number,
        "queue": None if work.phase in ("delay", "children", "signal") else queue_of(graph, work.node_id),
        "queued_at": work.queued_at,
        "sent_at": run.updated_at if work.phase == "ready" else None,
        "holder": work.holder,
        "lease_until": run.updated_at + lease_seconds if _needs_lease(work) else None,
        "due_at": work.due_at,
        "body": WORK.dump(work),
    }


def _needs_lease(work: Work) -> bool:
    """A `celery_task` with no timeout has a lease until it is sent, or nothing would notice a lost sender."""
    return work.phase == "leased" or (work.phase == "sent" and work.due_at is None and not work.withdrawn)


def wait_row(run: Run, wait: Work) -> Row:
    return {"run_id": run.id, "number": wait.number, "address": waits.address_of(wait), "since": wait.started_at}


def child_row(run: Run, child: Child) -> Row:
    return {
        "run_id": run.id,
        "child_key": child.key,
        "live": child.live,
        "child_id": child.run_id,
        "body": CHILD.dump(child),
    }


def gate_row(run: Run, policy: Policy, gate: Gate) -> Row:
    reportable = policy.external and policy.config.subject_binding
    shut_out = [*gate.barred, *map(user_tag, eligibility.spent_names(gate, policy))]
    shut_out += [kind_tag("agent"), kind_tag("service")] if policy.human_only else []
    gate_id = policy.gate_id(gate.node_id)
    return {
        **_ordering(run, gate),
        "node_id": gate.node_id,
        "workflow_id": run.workflow_id,
        "external": policy.external,
        "report_key": report_key(gate_id, gate.subject) if reportable and gate.subject else None,
        "due_at": gate.due_at,
        "stalled": gate.stalled,
        "reassigned": bool(gate.handovers),
        "shut_out": values.dumps(shut_out),
        "body": GATE.dump(gate),
    }


def inbox_rows(run: Run, policy: Policy, gate: Gate) -> list[Row]:
    if policy.external or gate.unresolved:
        return []
    tags = {*eligibility.signing_tags(gate), *gate.heir_tags}
    return [{**_ordering(run, gate), "entry": f"{gate.number} {tag}", "tag": tag} for tag in sorted(tags)]


def audience_rows(run: Run, tags: set[str]) -> list[Row]:
    return [{"run_id": run.id, "tag": tag} for tag in sorted(tags)]


def step_row(run: Run, step: Step) -> Row:
    body = STEP.dump(step)
    large = len(body) > _SMALL_STEP_BYTES or len(body.encode()) > _SMALL_STEP_BYTES
    brief = STEP.dump(replace(step, input=None, output=None, subject=None)) if large else None
    return {"run_id": run.id, "number": step.number, "body": body, "brief": brief}


def event_row(run: Run, event: Event) -> Row:
    shortened = long_texts.shortened(event.data)
    # A vote with no reason adds nothing to the list of stages.
    is_remark = event.kind in _REMARKS or (event.kind == "gate_voted" and "reason" in event.data)
    return {
        "run_id": run.id,
        "seq": event.seq,
        "at": event.at,
        "body": EVENT.dump(event),
        "kind": event.kind,
        "remark_on": event.node_id if is_remark else None,
        "brief": EVENT.dump(replace(event, data=shortened)) if shortened else None,
    }


def decision_row(run: Run, record: DecisionRecord) -> Row:
    return {
        "run_id": run.id,
        "seq": record.seq,
        "number": record.number,
        "workflow_id": run.workflow_id,
        "at": record.at,
        "actor": record.actor,
        "person": record.person,
        "retry_key": record.retry_key,
        "body": DECISION.dump(record),
    }


def receipt_row(run: Run, receipt: Receipt) -> Row:
    columns = {"run_id": run.id, "seq": receipt.seq, "node_id": receipt.node_id, "unsigned": receipt.token is None}
    return columns | {"body": RECEIPT.dump(receipt)}


def _ordering(run: Run, gate: Gate) -> Row:
    deadline = gate.shown_deadline_at
    urgency = gate.opened_at + _NO_DEADLINE if deadline is None else deadline
    return {"run_id": run.id, "number": gate.number, "opened_at": gate.opened_at, "urgency": urgency}
