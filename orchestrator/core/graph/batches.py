"""Batches: branches of a wide fan-out that one worker claims in one commit and records in another."""

from orchestrator.core import live_steps
from orchestrator.core.graph import work as rules
from orchestrator.core.run import Run, Work
from orchestrator.core.turn import Turn
from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.nodes import ToolConfig
from orchestrator_client import values

# A step's timeout counts from the batch's claim, which may be a tenth of a second before its tool is called.
_SHORTEST_TIMEOUT_SECONDS = 10
_LARGEST_INSERTS_BYTES = 16 * 1024


def may_join(graph: Graph, run: Run, work: Work) -> bool:
    """A crash repeats a whole batch, so a step must allow a repeat. It is then tried alone."""
    config = graph.nodes[work.node_id].config
    return (
        isinstance(config, ToolConfig)
        and config.max_recoveries > 0
        and work.attempts == 0
        and run.family is None  # Other runs may have to know exactly when its steps are executing.
        and (config.timeout_seconds is None or config.timeout_seconds >= _SHORTEST_TIMEOUT_SECONDS)
        and values.size(work.inserts) <= _LARGEST_INSERTS_BYTES
    )


def claim(turn: Turn, numbers: list[int], holder: str, nonce: str) -> list[Work]:
    """Begins an attempt of each that is still ready. Repeated with the same nonce, it returns the same attempts."""
    turn.records.work.load(numbers)
    found = [turn.records.work[number] for number in numbers if number in turn.records.work]
    wanted = [work for work in found if work.nonce == nonce or may_join(turn.graph, turn.run, work)]
    return [work for work in wanted if rules.claim(turn, work.number, holder, nonce)]


def release(turn: Turn, number: int, nonce: str) -> None:
    """Takes back the claim of a step whose tool was never called. That spends no attempt and no recovery."""
    work = turn.records.work.get(number)
    if work is None or not work.executing or work.nonce != nonce:
        return
    work.phase, work.attempts = "ready", 0
    work.holder = work.nonce = work.started_at = work.due_at = None
    if turn.run.halted:
        live_steps.end_work(turn, work, "cancelled")
    else:
        turn.records.work[number] = work
