"""What a replay knows of a run that has happened, and what it finds."""

from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.core.run import Run, Step
from orchestrator.definition.model.graph import Graph
from orchestrator_client.values import JsonObject


class Unknown(Exception):
    """The recording does not say what the run would have done."""


@dataclass(frozen=True)
class Recording:
    run: Run
    input: JsonObject
    # The version that it ran on. None for a child that the real run did not start.
    graph: Graph | None = None
    steps: list[Step] = field(default_factory=list)
    decisions: list[DecisionRecord] = field(default_factory=list)
    # Loads a child, by its node (None for clean-up), the visit to that node counted from 0, and the item's index.
    child: Callable[[str | None, int, int], "Recording | None"] = lambda node_id, visit, index: None

    def visits(self, node_id: str) -> list[Step]:
        """The node's finished steps, without the failures that a resume has undone."""
        ended = [step for step in self.steps if step.node_id == node_id and step.status in ("success", "failed")]
        return [step for step in ended if step.status == "success" or step is ended[-1] or self._was_handled(step)]

    def _was_handled(self, step: Step) -> bool:
        return self.graph is not None and self.graph.has_edge(step.node_id, step.outcome or "failed")


@dataclass(frozen=True, order=True)
class Requirement:
    """The signatures that one stage needs."""

    # Tags. Empty if the gate names nobody.
    approvers: tuple[str, ...]
    # A number, `all`, `majority`, or `verdict` for an external gate.
    needed: str
    # The gate's id, after those of the nodes that called its workflow. Renaming a gate changes no signature.
    gate_path: str = field(compare=False)

    def __str__(self) -> str:
        if self.needed == "verdict":
            return f"{self.gate_path}: a machine's verdict"
        return f"{self.gate_path}: {self.needed} of {', '.join(self.approvers) or 'those who may approve gates'}"


@dataclass
class Replayed:
    requirements: list[Requirement] = field(default_factory=list)
    # Why the run could not start or go on under this version, where the real one did not meet that.
    fault: str | None = None

    def is_like(self, other: "Replayed") -> bool:
        return sorted(self.requirements) == sorted(other.requirements) and bool(self.fault) == bool(other.fault)
