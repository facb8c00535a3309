"""A gate's `min_approvals`, deadlines and reminders, where they are placeholders."""

from collections.abc import Callable

from orchestrator.core.gates.records import Gate
from orchestrator.core.turn import Turn
from orchestrator.definition.model import placeholders
from orchestrator.definition.model.calendar import LONGEST_YEARS
from orchestrator.definition.model.policy import durations_of
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language.reads import State


def read(turn: Turn, gate: Gate, edited: State, earlier: Gate | None) -> dict[str, float]:
    """The number behind each placeholder of the stages that apply. Raises EvaluationError if one does not fit.

    A gate that opens anew keeps its times, and an edit can raise the approvals that it needs but never lower them.
    """
    policy, calendar = turn.graph.policies[gate.node_id], turn.graph.workflow.calendar
    found = dict(earlier.filled_settings) if earlier else {}
    stages = [policy.stages[index] for index in gate.stages]

    def number(kind: Callable[[str, object], float], placeholder: str, state: State) -> float:
        return kind(placeholder, turn.filled(gate.node_id, placeholder, state))

    for durations in [durations_of(policy.config), *map(durations_of, stages)] if stages else ():
        for each in durations:
            if isinstance(each, str) and each not in found:
                found[each] = number(placeholders.seconds, each, turn.state)
                if calendar and found[each] > calendar.longest_seconds:
                    raise EvaluationError(f"'{each}' gave more business hours than pass in {LONGEST_YEARS} years")
    for each in (stage.min_approvals for stage in stages):
        if isinstance(each, str):
            counts = [number(placeholders.count, each, state) for state in (turn.state, edited)]
            found[each] = max(*counts, found.get(each, 0))
    return found
