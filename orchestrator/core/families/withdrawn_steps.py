"""Cancelled, superseded or timed-out attempts that may still be executing.

A run waits for them before it cleans up or leaves its `concurrency` line.
"""

from dataclasses import replace

from orchestrator.core import live_steps
from orchestrator.core.run import Work
from orchestrator.core.turn import Turn
from orchestrator_client.values import Json

# An attempt that has timed out is waited for this much longer. A thread cannot be killed, and may never end.
OVERTIME_SECONDS = 300


def outlast_timeout(turn: Turn, work: Work) -> None:
    """Keeps track of an attempt that is timing out, in a row of its own, since its step may be tried again."""
    if turn.awaits_steps and work.overtime_of is None:
        # Steps are numbered from 1, so a negative number cannot clash with one.
        number = min([0, *(each.number for each in live_steps.all_work(turn))]) - 1
        overtime = replace(work, number=number, overtime_of=work.number, withdrawn="superseded", inserts={}, nonce=None)
        overtime.due_at = turn.now + OVERTIME_SECONDS
        live_steps.add_work(turn, overtime)
        turn.family.withdrawn_work += 1


def in_overtime(turn: Turn, number: int, attempt: int) -> Work | None:
    if not (turn.run.family and turn.run.family.withdrawn_work):
        return None
    return next((w for w in live_steps.all_work(turn) if (w.overtime_of, w.attempts) == (number, attempt)), None)


def end(turn: Turn, work: Work, output: Json = None, error: str | None = None) -> None:
    assert work.withdrawn
    turn.family.withdrawn_work -= 1
    live_steps.end_work(turn, work, work.withdrawn, output, error)
    if work.overtime_of is not None:
        turn.steps.pop()  # Its step has a record of its own.


def note_output(turn: Turn, work: Work, output: Json) -> None:
    """Keeps an output that arrives after the run's end for its clean-up."""
    if turn.graph.workflow.finally_ and (turn.run.ended or turn.family.clean_up_due):
        turn.records.late_outputs[work.node_id] = output
