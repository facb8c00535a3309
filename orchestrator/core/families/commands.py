"""What one run asks of another. A turn never touches a second run: it sends a command, which commits with it.

The receiver removes a command in the commit that applies it, so each takes effect once. One sender's commands to one
address take effect in the order sent. Commands are stored by `kind`, so a kind never changes and a new field needs
a default.
"""

from dataclasses import dataclass, field
from typing import ClassVar

from orchestrator.core.families.records import Parent, Report
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class RunCommand:
    kind: ClassVar[str]


@dataclass(frozen=True)
class Sent:
    # A run's id, or the address of something that runs share, such as `line:DIGEST`.
    to: str
    command: RunCommand
    # Left for beat's next tick, instead of being carried out by the sender's process after its commit.
    in_bulk: bool = False


# From a parent to a child.


@dataclass(frozen=True)
class Start(RunCommand):
    kind = "start"
    workflow_id: str
    version: int
    input: JsonObject
    parent: Parent
    started_by: str | None
    requested_by: str | None
    # A person rejected an earlier child of the node, so no deadline may approve in this one.
    after_rejection: bool = False


@dataclass(frozen=True)
class Cancel(RunCommand):
    kind = "cancel"
    reason: str


@dataclass(frozen=True)
class Fail(RunCommand):
    kind = "fail"
    error: str


@dataclass(frozen=True)
class Resume(RunCommand):
    """The parent waits for this child again. It also releases a child in the phase `resuming`."""

    kind = "resume"
    # Counts the parent's resumes of this child.
    count: int
    # Whether a child's own failure is resumed too, and not only one that its parent's caused.
    every_child: bool
    tolerated: list[str] = field(default_factory=list)

    def applies_to(self, outcome: str | None, error_code: str | None) -> bool:
        if error_code is None:  # The child has not failed.
            return False
        return error_code == "parent_failed" or (self.every_child and outcome not in self.tolerated)


# From a child to its parent.


@dataclass(frozen=True)
class ChildChanged(RunCommand):
    kind = "child_changed"
    node_id: str | None
    call: int
    index: int
    report: Report
    # Sent once, with the first report of a success.
    output: JsonObject | None = None


# From a run to itself, and to the run that it replaces.


@dataclass(frozen=True)
class StartMore(RunCommand):
    kind = "start_more"
    node_id: str


@dataclass(frozen=True)
class Replace(RunCommand):
    kind = "replace"
    successor_id: str


# Between a run and its `concurrency` line.


@dataclass(frozen=True)
class JoinLine(RunCommand):
    kind = "join_line"
    run_id: str
    ticket: str
    limit: int
    # False if an ancestor stands in the same line: it waits for this run, so waiting for it would be a deadlock.
    may_wait: bool = True


@dataclass(frozen=True)
class LeaveLine(RunCommand):
    kind = "leave_line"
    run_id: str
    ticket: str


@dataclass(frozen=True)
class AnswerTicket(RunCommand):
    kind = "answer_ticket"
    ticket: str
    granted: bool


# From a run to the address at which signals, or verdicts for a gate, are kept.


@dataclass(frozen=True)
class LookForKept(RunCommand):
    kind = "look_for_kept"
    run_id: str
    number: int
    # When the step began to wait. What had not expired by then is in time.
    since: float


@dataclass(frozen=True)
class DiscardKept(RunCommand):
    kind = "discard_kept"
    sent_until: float
