"""Delay nodes: a wait of some seconds, or until a time."""

from orchestrator.core import live_steps
from orchestrator.core.run import Activation, Work
from orchestrator.core.turn import Turn
from orchestrator.definition.model import placeholders
from orchestrator.definition.model.nodes import DelayConfig
from orchestrator_client import limits
from orchestrator_client.errors import EvaluationError
from orchestrator_client.language import functions


def begin(turn: Turn, activation: Activation, config: DelayConfig) -> None:
    """Raises EvaluationError if a placeholder gives something that is no duration or time."""
    node_id, seconds = activation.node_id, config.seconds
    delay = Work(activation.number, node_id, activation.trail, "delay", started_at=turn.now)
    if seconds is None:
        until = functions.time(turn.filled(node_id, config.until))
        if until.seconds - turn.now > limits.DURATION_SECONDS:
            raise EvaluationError(f"The time {until.text} is more than 100 years away")
        delay.inserts, delay.due_at = {"until": until.text}, max(float(until.seconds), turn.now)
    else:
        if isinstance(seconds, str):
            seconds = placeholders.seconds(seconds, turn.filled(node_id, seconds))
        delay.inserts, delay.due_at = {"seconds": seconds}, turn.now + seconds
    live_steps.add_work(turn, delay)
    turn.under_way = True
