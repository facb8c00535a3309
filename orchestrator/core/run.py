"""What is stored of a run, apart from its gates. A new field needs a default, so that older rows still open."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator.core.families.records import Family, Parent
from orchestrator.core.trace import Trace
from orchestrator_client.values import Json, JsonObject

RunStatus = Literal["pending", "running", "paused", "success", "failed", "cancelled"]
StepStatus = Literal["queued", "running", "waiting", "success", "failed", "skipped", "superseded", "cancelled"]
ErrorCode = Literal["rejected", "timed_out", "loop_exhausted", "step_failed", "parent_failed"]
Outcome = Literal["success", "rejected", "timed_out", "failed", "cancelled"]
ENDED = ("success", "failed", "cancelled")


@dataclass
class Run:
    """The part of a run that every command loads. It stays small, whatever the run's width or history."""

    id: str
    workflow_id: str
    version: int
    created_at: float
    updated_at: float = 0
    finished_at: float | None = None
    status: RunStatus = "pending"
    revision: int = 0
    error: str | None = None
    error_code: ErrorCode | None = None
    # Set when the run ends, by `outcomes.of`. A run that ended under schema 0002 has none stored.
    outcome: Outcome | None = None
    # False while no edge has handled a refusal or a failure, which saves reading the exits to find the outcome.
    # The default is for runs that were stored without it; `lifecycle.start` clears it.
    detoured: bool = True
    started_by: str | None = None
    requested_by: str | None = None
    reply_to: str | None = None
    idempotency_key: str | None = None
    replaced_by: str | None = None
    title: str | None = None
    # What a request asks. Its definition is shared with other requests, and so cannot hold this.
    prompt: str | None = None
    # True if a gated Celery task waits for this run's end.
    parks_task: bool = False
    last_step: int = 0
    last_event: int = 0
    live_work: int = 0
    open_gates: int = 0
    # An upper bound on the state's size. The exact size is worked out only when this reaches the limit.
    state_bytes: int = 0
    # Never later than the first timer of an open gate.
    gates_due_at: float | None = None
    # How often each loop was taken, by source and outcome.
    loops: dict[str, dict[str, int]] = field(default_factory=dict)
    # Gates that a user has rejected, and nodes in whose children one has. `auto_approve` no longer applies there.
    rejected_gates: set[str] = field(default_factory=set)
    # Nodes whose step failed with no edge for it, since the last resume.
    failed_nodes: set[str] = field(default_factory=set)
    # By node: a digest of the values with which it first failed, to tell whether a repair has changed its request.
    failed_requests: dict[str, str] = field(default_factory=dict)
    # Gates that had opened when the run failed, until it reaches them again.
    interrupted_gates: set[str] = field(default_factory=set)
    family: Family | None = None
    # Only if traces were on in the process that started it.
    trace: Trace | None = None

    @property
    def is_request(self) -> bool:
        return self.prompt is not None

    @property
    def parent(self) -> Parent | None:
        return self.family.parent if self.family else None

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def at_rest(self) -> bool:
        """Whether it has ended, and owes no other run anything: no child is busy, no clean-up due, no ticket held."""
        family = self.family
        return self.ended and not (family and (family.busy_children or family.clean_up_due or family.place))

    @property
    def halted(self) -> bool:
        """Whether it starts no step and tries none again: it has ended, or is held until it may go on."""
        return self.status in ENDED or (self.family is not None and self.family.held)


def activation_id(run_id: str, number: int) -> str:
    return f"{run_id}-{number}"


def split_activation_id(text: str) -> tuple[str, int]:
    """The run's id and the step's number, which is 0 if the text is no activation id."""
    run_id, _, number = text.rpartition("-")
    return run_id, int(number) if number.isascii() and number.isdigit() and len(number) < 10 else 0


@dataclass(frozen=True)
class Trail:
    """The rejections and failures before a node, which keep a parallel branch from carrying the run past a rejection.

    The node runs only if every node in `blocked_by` is also in `led_by`.
    """

    # Nodes that left an approving or success edge untaken, behind which this one lies.
    blocked_by: frozenset[str] = frozenset()
    # Such nodes from which a path of taken edges leads here.
    led_by: frozenset[str] = frozenset()

    def __or__(self, other: "Trail") -> "Trail":
        return Trail(self.blocked_by | other.blocked_by, self.led_by | other.led_by)


@dataclass
class Join:
    """What a node's forward inputs have delivered so far."""

    arrived: int = 0
    taken: int = 0
    trail: Trail = Trail()


@dataclass
class Exit:
    """How a node finished, until a loop clears it."""

    number: int
    trail: Trail
    # The outcomes of the edges that it took; None stands for edges with no outcome. A skipped node has no list.
    took: list[str | None] | None = None
    # It was rejected or failed, and so left an approving or success edge untaken.
    refused: bool = False
    # The keys of its output that a subject is bound to.
    bound: JsonObject = field(default_factory=dict)
    # The material keys of an approved gate.
    signed: list[str] = field(default_factory=list)
    # The outcome of the child because of which a `workflow` or `for_each` node took a detour.
    child_outcome: str | None = None

    @property
    def detoured(self) -> bool:
        """Whether it ran, and left only by edges with an outcome. A success or an approval also takes the others."""
        return self.took is not None and None not in self.took


@dataclass
class Activation:
    """One visit to a node. Its number counts the run's steps from 1."""

    number: int
    node_id: str
    trail: Trail


@dataclass
class Work(Activation):
    """A live work node, a delay, or a wait for children or a signal: one row of the queue."""

    # `ready`: its message is on the broker. `leased`: our worker runs it. `sent`: the user's Celery app has it.
    phase: Literal["ready", "leased", "sent", "backoff", "delay", "children", "signal"] = "ready"
    # The template's values, as they were when the node was enqueued.
    inserts: JsonObject = field(default_factory=dict)
    # Counts executions. An outcome is accepted only if it carries the current number.
    attempts: int = 0
    failures: int = 0
    recoveries: int = 0
    error: str | None = None
    holder: str | None = None
    # Chosen by the worker for one claim, so that it can recognise its own claim if it has to ask again.
    nonce: str | None = None
    queued_at: float | None = None
    started_at: float | None = None
    # When the timeout, backoff or delay is over.
    due_at: float | None = None
    # For a node that waits for children, the number of its `Call`.
    call: int | None = None
    # It was stopped while executing. It stays only so that the run waits for it: see `families/withdrawn_steps.py`.
    withdrawn: Literal["cancelled", "superseded"] | None = None
    # For an attempt that has timed out and may still be executing, its step's number. The row is no step itself.
    overtime_of: int | None = None
    # By placeholder, the `seq` of each receipt that must be signed before it starts. It waits in the phase `backoff`.
    awaited_receipts: dict[str, int] = field(default_factory=dict)

    @property
    def executing(self) -> bool:
        return self.phase in ("leased", "sent")


@dataclass
class Step:
    """An activation as people see it. It is stored when it ends."""

    number: int
    node_id: str
    status: StepStatus
    input: Json = None
    output: Json = None
    error: str | None = None
    attempts: int = 0
    started_at: float | None = None
    finished_at: float | None = None
    outcome: str | None = None
    subject: JsonObject | None = None
    unresolved: list[str] = field(default_factory=list)
    call: int | None = None
    # Only while it waits: the end of its delay, or the deadline for its signal.
    waits_until: float | None = None


@dataclass(frozen=True)
class Actor:
    """Who acts, as the audit trail names them."""

    name: str
    credential: str | None = None


TIMEOUT = Actor("system:timeout")
POLICY = Actor("system:policy")
PARENT = Actor("system:parent")
CHILD = Actor("system:child")


@dataclass
class Event:
    seq: int
    kind: str
    at: float
    actor: str | None
    credential: str | None
    node_id: str | None
    number: int | None
    data: JsonObject
