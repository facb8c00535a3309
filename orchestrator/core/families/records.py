"""What is stored of a run's ties to other runs. A new field needs a default, so that older rows still open."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator_client.values import Json, JsonObject

# The `call` of a clean-up run, which no node started.
CLEAN_UP = 0
# `resuming` is a child that somebody has resumed, and that stays pending until its parent sends `Resume`.
Phase = Literal["active", "paused", "ended", "resuming"]


@dataclass(frozen=True)
class Parent:
    """What a child knows of the runs above it. It is fixed when the child starts."""

    run_id: str
    # None for a clean-up run.
    node_id: str | None
    # Which of the parent's `Child` records is this run's.
    call: int
    index: int
    root_id: str
    # 1 for a child of the root.
    depth: int
    # The ancestors whose cancellation or failure stops this run. It ends at the nearest clean-up run.
    stopped_with: list[str] = field(default_factory=list)
    # The ancestors' saved workflows, whose `visible_to` applies to this run too.
    workflow_ids: list[str] = field(default_factory=list)
    # The lines in which an ancestor holds a granted ticket.
    lines: list[str] = field(default_factory=list)
    # Whether an ancestor must wait for this run's executing steps before it cleans up or leaves its line.
    awaits_steps: bool = False
    # The keys of the input that are copies of signed values.
    signed: list[str] = field(default_factory=list)
    # The keys of the final state that the parent wants, or None for all.
    keep: list[str] | None = None
    # True in a long list, whose reports beat delivers many at a time.
    reports_in_bulk: bool = False


@dataclass(frozen=True)
class Report:
    """As much of a child's condition as its parent needs. The defaults describe a child that has just started."""

    phase: Phase = "active"
    # No step of it or of a descendant is executing, and its clean-up has ended.
    idle: bool = False
    outcome: str | None = None
    error: str | None = None
    error_code: str | None = None
    # Whether a person has rejected a gate in it or below it.
    rejected: bool = False
    # Its state keys that a gate naming approvers has signed, in it or below it.
    signed: frozenset[str] = frozenset()
    # How many `Resume` commands it had received. The parent ignores a report from before its latest one.
    resumes: int = 0
    # Whether a gate is open in it or in a descendant. Always false for a clean-up run.
    has_open_gate: bool = False

    @property
    def takes_room(self) -> bool:
        return self.phase in ("active", "paused")


@dataclass(frozen=True)
class Ending:
    """How a run ended, kept for its clean-up because a resume may come first."""

    status: str
    outcome: str | None
    error: str | None


@dataclass
class PlaceInLine:
    """A run's place in the line of those that share its `concurrency` key."""

    # Sorts by when the run joined the line.
    ticket: str
    # Whether the line has granted the ticket. Stored runs have it under this name.
    has_turn: bool = False
    # The run has ended since it joined, and leaves the line once it is idle.
    used: bool = False


@dataclass
class Family:
    """Part of the header of a run that has a parent, may have children, or stands in a line. Other runs have none."""

    parent: Parent | None = None
    # As a child.
    reported: Report = Report()
    resumes: int = 0
    signed: set[str] = field(default_factory=set)
    # Its input was refused, so it has yet to begin.
    refused: bool = False
    # As a parent: children that are not idle, and nodes whose children are all paused.
    busy_children: int = 0
    paused_calls: int = 0
    children_with_open_gates: int = 0
    # Cancelled or superseded steps that still execute. They count in `live_work` too.
    withdrawn_work: int = 0
    # It is pending, and starts no step until its clean-up is over, its parent sends `Resume` and its ticket is granted.
    held: bool = False
    awaits_parent: bool = False
    # False if it was resumed because one child was. Children that failed by themselves then stay failed.
    resumes_every_child: bool = True
    # Whether its children have been told of its latest end.
    end_handled: bool = False
    clean_up_due: Ending | None = None
    clean_ups: int = 0
    # The size of a clean-up run's input, which does not count against the limit on its state.
    inherited_bytes: int = 0
    # The address of its `concurrency` line, and its ticket while it stands there.
    line: str | None = None
    place: PlaceInLine | None = None


@dataclass
class Call:
    """The children of one `workflow` or `for_each` node. It outlasts a resume, and a loop clears it."""

    # The number of the step that began it.
    number: int
    node_id: str
    workflow_id: str
    version: int
    input: JsonObject
    total: int
    # The keys of each child's input that are copies of signed values.
    signed_input: list[str] = field(default_factory=list)
    # The number of its live step, if it has one.
    step: int | None = None
    # The run has gone on from this node.
    finished: bool = False
    started: int = 0
    # Its children that are active or paused, which is what `max_parallel` limits.
    live: int = 0
    paused: int = 0
    # How many children wait to be resumed, and the index from which to look for them.
    to_resume: int = 0
    resume_from: int = 0
    counted_as_paused: bool = False
    # A `StartMore` command is on its way.
    continuing: bool = False
    output_bytes: int = 0
    # The keys of this run's state that are signed because of what its children signed or returned.
    signed: set[str] = field(default_factory=set)
    # Whether a child has signed a key that `keep` returns.
    returns_signed: bool = False


@dataclass
class Child:
    """A parent's record of one child. An item has one before its run starts."""

    call: int
    index: int
    item: Json = None
    run_id: str | None = None
    report: Report = Report()
    output: JsonObject | None = None
    to_resume: bool = False

    @property
    def key(self) -> str:
        return child_key(self.call, self.index)

    @property
    def live(self) -> bool:
        return self.run_id is not None and self.report.phase != "ended"


def child_key(call: int, index: int) -> str:
    """Sorts in the items' order."""
    return f"{call:09}-{index:06}"
