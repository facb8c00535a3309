"""What the API answers, and the Python client returns. Later releases may add fields."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Item = TypeVar("Item")


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


# The base class's name in the first release. The answer to a request is `answers.Answer`.
Answer = Model


class Page(Model, Generic[Item]):
    # pydantic would search every module for the docstrings of each Page[...], and add a quarter to the start-up time.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last.")


class WorkflowSummary(Model):
    id: str
    name: str
    version: int
    description: str | None = None


class SavedWorkflow(WorkflowSummary):
    warnings: list[str]
    created: bool
    """False if the content was unchanged, and so made no new version."""


class Workflow(WorkflowSummary):
    definition: dict[str, Any]
    """The document as it was saved."""


class Schedule(Model):
    workflow_id: str
    name: str
    timing: str
    """Such as `0 9 * * fri Europe/Berlin`, or `every 4h`."""
    next_at: datetime | None
    """Null while it is paused."""
    last_run_id: str | None
    paused: bool
    error: str | None = None
    """Why it could not start a run, until it next starts one."""


class SentSignal(Model):
    id: str
    run_id: str | None
    """The run that took the signal. Null if none was waiting, so that it was kept."""


class KeptSignal(Model):
    id: str
    name: str
    """For a verdict, the gate's id."""
    key: str
    """For a verdict, the subject as JSON."""
    result: str | None
    """Null unless it is a verdict."""
    sent_by: str
    sent_at: datetime
    expires_at: datetime


class AwaitedSignal(Model):
    name: str
    key: str


class Step(Model):
    id: str
    """The activation id."""
    node_id: str
    label: str
    status: Literal["queued", "running", "waiting", "success", "failed", "skipped", "superseded", "cancelled"]
    input: Any
    output: Any
    error: str | None
    attempts: int
    started_at: datetime | None
    finished_at: datetime | None
    outcome: str | None = None
    """What a condition or a gate chose."""
    truncated: bool = False
    """True if `input` and `output` are null because the answer had no room for them. The run's `/steps` has them."""
    child_run_ids: list[str] = []
    """The runs that a `workflow` or `for_each` step has started so far, in the items' order."""
    waits_for: AwaitedSignal | None = None
    """Set while a `signal` step waits."""
    waits_until: datetime | None = None
    """While a step waits, the end of its delay or the deadline for its signal."""


class Vote(Model):
    actor: str
    stage: int
    at: datetime
    on_behalf_of: str | None = None


class Gate(Model):
    node_id: str
    gate_id: str
    type: Literal["human", "external"]
    prompt: str
    activation_id: str
    context: dict[str, Any]
    subject: dict[str, Any] | None
    stage: int
    """The current stage's index in the config."""
    stage_name: str | None
    approvals: int
    approvals_needed: int
    eligible: list[str] | None
    """Who can still sign this stage, or null where the gate names nobody."""
    votes: list[Vote]
    escalated: bool
    opened_at: datetime
    deadline_at: datetime | None
    on_timeout: Literal["auto_approve", "auto_reject", "escalate"] | None
    """What the next deadline will do, if one is still ahead."""
    form: dict[str, Any] | None
    rejection_form: dict[str, Any] | None
    allowed_outcomes: list[str]
    rejection_outcomes: list[str]
    subject_type: str | None
    unresolved: list[str]
    stalled: bool = False
    """Too few users can sign the current stage, even with its fallbacks."""
    earlier_values: dict[str, list[Any]] = {}
    """For each value whose change opened the gate anew, the last few that it had before, oldest first."""
    allow_bulk: bool = False
    """Whether it may be decided together with others."""
    truncated: bool = False
    """True if the run's answer had no room for the context, the subject and all of the prompt. `/api/approvals` has
    them."""


class Checkpoint(Model):
    queue: list[str]
    """Open gates, then other live nodes, then joins that have a taken input and wait for more."""
    completed: list[str]


class Parent(Model):
    run_id: str
    node_id: str | None
    """Null for a clean-up run."""


class RunSummary(Model):
    id: str
    workflow_id: str
    workflow_name: str
    workflow_version: int
    title: str | None = None
    """The workflow's `title`, filled in."""
    status: Literal["pending", "running", "paused", "success", "failed", "cancelled"]
    outcome: Literal["success", "rejected", "timed_out", "failed", "cancelled"] | None = None
    """Null until the run ends. Act on this: a run whose rejection an edge handled has the status `success`."""
    input: dict[str, Any]
    state: dict[str, Any]
    output: dict[str, Any] | None
    error: str | None
    error_code: Literal["rejected", "timed_out", "loop_exhausted", "step_failed", "parent_failed"] | None
    started_by: str | None
    requested_by: str | None
    replaced_by: str | None
    created_at: datetime
    finished_at: datetime | None
    pending_gates: list[Gate]
    pending_gate: Gate | None
    """The oldest open gate while the run is paused."""
    checkpoint: Checkpoint
    parent: Parent | None = None
    """The run that started this one, if it is a child."""


class Run(RunSummary):
    steps: list[Step]


class DecidedRun(Run):
    idempotent: bool
    """True if the decision had been made before, so that nothing changed."""


class Approval(Model):
    run_id: str
    workflow_id: str
    workflow_name: str
    gate: Gate
    title: str | None = None
    """The run's."""


class DecisionError(Model):
    code: str
    message: str


class DecisionResult(Model):
    run_id: str
    ok: bool
    error: DecisionError | None = None
    idempotent: bool = False
    """True if the decision had been made before, so that nothing changed."""


class DecisionResults(Model):
    results: list[DecisionResult]
    """One for each decision, in order."""


class Event(Model):
    seq: int
    kind: str
    at: datetime
    actor: str | None
    credential: str | None
    node_id: str | None
    activation_id: str | None
    data: dict[str, Any]


class AuditEntry(Model):
    """An event of a run, or a change to a workflow, user, key or delegation, which `data` names."""

    kind: str
    at: datetime
    actor: str | None
    credential: str | None
    data: dict[str, Any]
    run_id: str | None = None
    workflow_id: str | None = None
    seq: int | None = None
    node_id: str | None = None
    activation_id: str | None = None


class DecisionRecord(Model):
    """A person's or a machine's decision, a timeout, or a gate that passed because no stage applied."""

    at: datetime
    run_id: str
    workflow_id: str
    node_id: str
    """The gate."""
    activation_id: str
    stage: int
    actor: str
    """As it was given: a name, an alias, or `system:timeout` or `system:policy`."""
    person: str | None
    """The name of the user whom `actor` stands for."""
    on_behalf_of: str | None
    """Whose place a delegate filled, or somebody to whom it was reassigned."""
    credential: str | None
    operation: str
    """`approve`, `reject`, `waive`, `report`, `timeout` or `policy`."""
    outcome: str | None
    status: str
    """`passed` or `waived` if it cleared the gate, `pending` if not, `rejected`, `escalated`, or a machine's result."""
    lapsed: bool
    """True if the vote ceased to count before its gate was decided."""
    reason: str | None
    subject: dict[str, Any] | None
    signed: dict[str, Any]
    """The values that the decision covers."""
    input: dict[str, Any]
    evidence_ids: list[str]
    erased: bool
    """True if the run was erased, which empties `reason`, `subject`, `signed`, `input` and `evidence_ids`."""


class GateInsight(Model):
    workflow_id: str
    node_id: str
    opened: int
    """The sum of the next four, and of those withdrawn: cancelled, or asked anew after a change."""
    approved: int
    """Waivers too."""
    rejected: int
    timed_out: int
    """Closed by a deadline, whichever way."""
    open: int
    median_seconds: float | None
    """From opening to closing, of those that were decided or timed out. Null if none was."""
    p90_seconds: float | None


class PersonInsight(Model):
    name: str
    decided: int
    """Their approvals, rejections and waivers."""
    median_seconds: float | None
    """From when they were first able to sign."""
    waiting: int
    """The open gates that they can sign now."""


class Insights(Model):
    gates: list[GateInsight]
    """Most open first."""
    people: list[PersonInsight]
    """Most waiting first."""
    truncated: bool = False
    """True if a limit left some out. A workflow or a shorter time brings them in."""


class GateReceipt(Model):
    node_id: str
    activation_id: str
    token: str
    """A compact JWS, which the keys at `/.well-known/jwks.json` verify."""


class Erased(Model):
    run_id: str
    decisions_kept: int
    """How many decisions stay on record, each with only who decided, which way and when."""


class User(Model):
    name: str
    roles: list[str]
    kind: Literal["human", "agent", "service"]
    email: str | None
    aliases: list[str]
    disabled: bool


class Key(Model):
    id: str
    user: str
    capabilities: list[str] | None
    """Null if the key can do all that its user can."""
    created_at: datetime
    expires_at: datetime | None = None
    last_used_at: datetime | None = None
    """Accurate to a minute. Null if it has not been used."""


class NewKey(Key):
    token: str
    """Shown this once."""


class Delegation(Model):
    id: str
    user: str
    delegate: str
    starts_at: datetime
    ends_at: datetime


class DeadLetter(Model):
    body: str
    error: str
    at: datetime


class FailedAlert(Model):
    id: str
    run_id: str | None
    channel: str
    """`slack`, `slack_app`, `email`, `webhook`, `reply` for a trigger's result, or `notice` if it reached none."""
    kind: str | None
    """What it tells of, such as `gate_opened`."""
    recipient: str | None
    """The user's name, or null for a shared channel."""
    attempts: int
    error: str
    created_at: datetime
    next_attempt_at: datetime | None = None
    """Null once it has been given up."""
