"""What is stored of an open gate and of a decision. A new field needs a default, so that older rows still open."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator.core.run import Activation
from orchestrator.core.users import User, user_tag
from orchestrator_client.values import Json, JsonObject

Operation = Literal["approve", "reject", "waive", "report"]
Verdict = Literal["passed", "pending", "failed", "action_required", "changes_requested"]


@dataclass
class Panel:
    """Who may sign a stage, as tags."""

    approvers: list[str]
    fallbacks: list[str]
    # Fixed when the stage begins. It never falls when the gate opens anew.
    needed: int = 1


@dataclass
class Vote:
    # The name under which it was sent, which may be an email or alias, and the name of that user.
    actor: str
    person: str
    # Whose seat the voter filled: their own, a delegator's or one that was handed to them.
    seat: str
    stage: int
    at: float
    outcome: str
    input: JsonObject
    # Read it as `record_seq`. Stored gates have it under this name, which has nothing to do with signed receipts.
    receipt: int
    # None in votes that were stored with schema 0002.
    by_human: bool | None = None

    @property
    def record_seq(self) -> int:
        """The `seq` of its DecisionRecord."""
        return self.receipt


@dataclass
class Rung:
    """A reminder, an escalation or a deadline that has yet to fire."""

    at: float
    action: Literal["remind", "escalate", "deadline"]
    # None if it belongs to the whole gate.
    stage: int | None = None


@dataclass
class Handover:
    """A seat on a gate that was reassigned."""

    seat: User
    to: str
    at: float = 0


@dataclass
class Gate(Activation):
    opened_at: float
    prompt: str = ""
    # The guarded keys' values, and the held input that is material. Signatures cover these and `signed_input`.
    values: JsonObject = field(default_factory=dict)
    # Input that reaches the state with the final approval.
    held: JsonObject = field(default_factory=dict)
    edited: bool = False
    # What each value was, oldest first, before the changes that opened the gate anew.
    earlier_values: dict[str, list[Json]] = field(default_factory=dict)
    subject: JsonObject | None = None
    # The fields of a bound subject that have no value. With any, nobody can decide the gate.
    unresolved: list[str] = field(default_factory=list)
    # By stage index, for every stage whose approvers could be read.
    panels: dict[int, Panel] = field(default_factory=dict)
    # The indexes of the stages that apply, and of the one being signed.
    stages: list[int] = field(default_factory=list)
    stage: int = 0
    escalated: bool = False
    # When the current stage began, and when it first escalated.
    stage_began_at: float | None = None
    escalated_at: float | None = None
    # Too few users can sign the current stage, even with its fallbacks.
    stalled: bool = False
    # The tags of those who cannot approve.
    barred: set[str] = field(default_factory=set)
    # By the name of the user whose seat it was.
    handovers: dict[str, Handover] = field(default_factory=dict)
    votes: list[Vote] = field(default_factory=list)
    # The keys of the latest comments, so that a form which is sent twice posts once.
    comment_keys: list[str] = field(default_factory=list)
    # In the order in which they will fire.
    rungs: list[Rung] = field(default_factory=list)
    deadline_at: float | None = None
    # The stage that the gate's own deadline escalated. It stays escalated after an edit, as that deadline fires once.
    overdue_stage: int | None = None
    # The run's other input keys, as the first vote signed them. None until then, and in gates stored with schema 0002.
    signed_input: JsonObject | None = None

    # The number that each placeholder for `min_approvals`, a deadline or a reminder gave.
    filled_settings: dict[str, float] = field(default_factory=dict)

    def setting(self, written: float | str) -> float:
        """The value of a setting that the document gives as a number or as a placeholder."""
        return self.filled_settings[written] if isinstance(written, str) else written

    @property
    def panel(self) -> Panel:
        return self.panels[self.stage]

    @property
    def approvals(self) -> int:
        return sum(vote.stage == self.stage for vote in self.votes)

    @property
    def due_at(self) -> float | None:
        return self.rungs[0].at if self.rungs else None

    @property
    def next_deadline(self) -> Rung | None:
        return next((rung for rung in self.rungs if rung.action == "deadline"), None)

    @property
    def shown_deadline_at(self) -> float | None:
        """The next deadline, or else the gate's own, which has passed."""
        return self.next_deadline.at if self.next_deadline else self.deadline_at

    @property
    def heir_tags(self) -> list[str]:
        """The tags of the users to whom a seat was handed."""
        return [user_tag(each.to) for each in self.handovers.values()]


@dataclass(frozen=True)
class Decision:
    """An approval, rejection, waiver or report, as any surface passes it to the core."""

    operation: Operation
    activation_id: str | None = None
    node_id: str | None = None
    gate_id: str | None = None
    stage: int | None = None
    outcome: str | None = None
    input: JsonObject = field(default_factory=dict)
    subject: JsonObject | None = None
    reason: str | None = None
    evidence_ids: list[str] = field(default_factory=list)
    on_behalf_of: str | None = None
    idempotency_key: str | None = None
    source: str | None = None
    response_hash: str | None = None
    # A machine's report.
    result: Verdict | None = None
    poll_id: str | None = None
    observed_at: str | None = None
    # The control protocol lets anybody repeat the operation that closed a gate.
    anybody_may_repeat: bool = False


@dataclass
class DecisionRecord:
    """The record of one accepted decision, timeout or self-approval. `seq` is that of its event.

    The default of a new field must be empty, zero or false, so that a record which gains it keeps its sealed digest.
    """

    seq: int
    number: int
    node_id: str
    at: float
    operation: Operation | Literal["timeout", "policy"]
    # `passed` or `waived` if it cleared the whole gate, `pending` if it did not, `rejected`, or a machine's verdict.
    status: str
    actor: str
    person: str | None = None
    on_behalf_of: str | None = None
    credential: str | None = None
    stage: int = 0
    outcome: str | None = None
    closed_gate: bool = False
    lapsed: bool = False
    # The material keys that it changed, if it was an edit.
    edited_keys: list[str] = field(default_factory=list)
    input: JsonObject = field(default_factory=dict)
    signed: JsonObject = field(default_factory=dict)
    subject: JsonObject | None = None
    reason: str | None = None
    evidence_ids: list[str] = field(default_factory=list)
    response_hash: str | None = None
    source: str | None = None
    poll_id: str | None = None
    # Digests of who sent which `Idempotency-Key`, and of the decision that came with it.
    retry_key: str | None = None
    request: str | None = None
    # Whether the voter is a human, and no agent relayed it.
    by_human: bool = False

    @property
    def passed_gate(self) -> bool:
        return self.status in ("passed", "waived")

    @property
    def is_automatic(self) -> bool:
        """Whether a deadline or the policy decided, and no caller."""
        return self.operation in ("timeout", "policy")


@dataclass
class Receipt:
    """`seq` is that of the `gate_resolved` event. It has `claims` in place of a `token` until somebody signs them."""

    seq: int
    number: int
    node_id: str
    token: str | None
    claims: JsonObject | None
