"""Work nodes: enqueued, claimed, finished, retried and recovered."""

import zlib

from orchestrator.core import live_steps
from orchestrator.core.families import withdrawn_steps
from orchestrator.core.graph import edges
from orchestrator.core.run import Activation, Step, Work
from orchestrator.core.signals import waits
from orchestrator.core.step_errors import after_work
from orchestrator.core.turn import Turn
from orchestrator.definition.model.nodes import CeleryTaskConfig
from orchestrator_client import values
from orchestrator_client.errors import EvaluationError
from orchestrator_client.files import is_file
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject

FAILED = "failed"
# More doublings than this overflow a float, and are past any backoff that can be configured.
_MOST_DOUBLINGS = 64
_RECEIPT_WAIT_SECONDS = 1
LONGEST_RETRY_AFTER_SECONDS = 3_600
# A key of a step's inserts. It holds a digest of them, if they differ from those with which the node first failed.
CHANGED_REQUEST = "$changed_request"


def enqueue(turn: Turn, activation: Activation) -> None:
    node_id = activation.node_id
    template = turn.graph.work_config(node_id).template
    turn.state.load(turn.graph.reads(node_id))
    try:
        inserts = turn.inserts(node_id, template)
        templates.fill(template, inserts)  # Finds out now whether it is too large.
    except EvaluationError as error:
        turn.steps.append(Step(activation.number, node_id, "failed", error=str(error), finished_at=turn.now))
        go_on_after_failure(turn, activation, str(error))
    else:
        if node_id in turn.run.failed_requests and _digest(inserts) != turn.run.failed_requests[node_id]:
            inserts[CHANGED_REQUEST] = _digest(inserts)
        work = Work(activation.number, node_id, activation.trail, inserts=inserts, queued_at=turn.now)
        work.awaited_receipts = turn.unsigned_receipts(node_id)
        if work.awaited_receipts:
            work.phase, work.queued_at, work.due_at = "backoff", None, turn.now + _RECEIPT_WAIT_SECONDS
        live_steps.add_work(turn, work)


def claim(turn: Turn, number: int, holder: str, nonce: str | None = None) -> Work | None:
    """A whole command, which begins an attempt. None means that the message is stale or a copy.

    Repeated with the same nonce, it returns the same attempt: the first try may have been stored but not answered.
    """
    work = turn.records.work.get(number)
    if work and _is_claimed_with(work, nonce):
        return work
    if work is None or work.phase != "ready" or turn.is_stopped_from_above():
        return None
    turn.is_claim = turn.run.status == "running"  # The first claim of a pending run also changes its status.
    return begin_attempt(turn, work, holder, nonce)


def claimed_with(turn: Turn, holder: str, nonce: str | None) -> Work | None:
    """The attempt that was begun with this nonce, if it is still executing."""
    return next((work for work in turn.records.work.where(holder=holder) if _is_claimed_with(work, nonce)), None)


def _is_claimed_with(work: Work, nonce: str | None) -> bool:
    return nonce is not None and work.nonce == nonce and work.executing


def begin_attempt(turn: Turn, work: Work, holder: str, nonce: str | None) -> Work:
    config = turn.graph.work_config(work.node_id)
    work.phase = "sent" if isinstance(config, CeleryTaskConfig) else "leased"
    if work.phase == "sent":
        work.queued_at = turn.now  # On the user's queue, from which it may never be answered.
    work.attempts += 1
    work.holder, work.nonce = holder, nonce
    work.started_at = work.started_at or turn.now
    work.due_at = turn.now + config.timeout_seconds if config.timeout_seconds else None
    turn.records.work[work.number] = work
    turn.under_way = True
    return work


def current(turn: Turn, number: int, attempt: int) -> Work | None:
    """The step's work, if that attempt is the one executing. This is what refuses the outcome of an older attempt."""
    work = turn.records.work.get(number)
    if work and work.executing and work.attempts == attempt:
        return work
    return withdrawn_steps.in_overtime(turn, number, attempt)


def succeed(turn: Turn, work: Work, output: Json) -> str | None:
    """Records an attempt's output. If the state cannot take it, the step fails instead, with the error returned."""
    withdrawn_steps.note_output(turn, work, output)
    if work.withdrawn:
        withdrawn_steps.end(turn, work, output)
        return None
    try:
        updates = state_updates(turn, work.node_id, output)
    except EvaluationError as error:
        fail(turn, work, after_work(str(error)), permanent=True)
        return after_work(str(error))
    live_steps.end_work(turn, work, "success", output)
    turn.emit("step_succeeded", work, attempts=work.attempts)
    go_on_after_success(turn, work, output, updates)
    return None


def fail(turn: Turn, work: Work, error: str, *, permanent: bool = False, retry_after: float | None = None) -> None:
    if work.withdrawn:
        withdrawn_steps.end(turn, work, error=error)
        return
    retry = turn.graph.work_config(work.node_id).retry
    work.failures += 1
    _remember_request(turn, work)
    if permanent or work.failures >= retry.max_attempts:
        live_steps.end_work(turn, work, "failed", error=error)
        go_on_after_failure(turn, work, error)
        return
    if turn.run.halted:
        _leave_unfinished(turn, work, error)
        return
    backoff = retry.backoff_seconds * 2 ** min(work.failures - 1, _MOST_DOUBLINGS)
    work.phase, work.holder, work.error = "backoff", None, error
    wait = min(backoff, retry.max_backoff_seconds) * _jitter(turn, work)
    work.due_at = turn.now + max(wait, min(retry_after or 0, LONGEST_RETRY_AFTER_SECONDS))
    turn.records.work[work.number] = work
    turn.emit("step_retried", work, attempts=work.attempts, error=error, cause="failure")


def recover(turn: Turn, work: Work) -> None:
    """Queues a lost attempt again. This uses up no retry, since the tool did not fail."""
    # A `celery_task` is recovered only when it is certain not to have been sent.
    cause = "The broker was not available to take its task" if work.phase == "sent" else "Its worker was lost"
    limit = turn.graph.work_config(work.node_id).max_recoveries
    if work.recoveries >= limit or work.withdrawn:
        fail(turn, work, f"{cause}, after {work.recoveries} of {limit} recoveries", permanent=True)
        return
    if turn.run.halted:
        _leave_unfinished(turn, work, cause)
        return
    work.recoveries += 1
    _queue_again(turn, work)
    turn.emit("step_retried", work, attempts=work.attempts, error=cause, cause="recovery")


def fire(turn: Turn, work: Work) -> None:
    """Applies the timer of a delay, a wait for a signal, a backoff or an attempt."""
    if work.phase == "delay":
        live_steps.end_work(turn, work, "success")
        turn.emit("step_succeeded", work)
        edges.follow(turn, work, [None])
    elif work.phase == "signal":
        waits.reach_deadline(turn, work)
    elif work.awaited_receipts:
        _take_receipts(turn, work)
    elif work.phase == "backoff":
        _queue_again(turn, work)
    else:
        withdrawn_steps.outlast_timeout(turn, work)
        fail(turn, work, f"Timed out after {turn.graph.work_config(work.node_id).timeout_seconds:g} seconds")


def state_updates(turn: Turn, node_id: str, output: Json) -> JsonObject:
    """Where in the state an output goes. Raises EvaluationError if it may not."""
    key = turn.graph.work_config(node_id).output_key
    updates: JsonObject
    if key is not None:
        updates = {key: output}
    elif isinstance(output, dict) and not is_file(output):
        updates = output
    else:
        updates = {} if output is None else {node_id: output}
    if forged := turn.graph.record_keys.intersection(updates):
        raise EvaluationError(f"The output has the key '{min(forged)}', which only that gate may write")
    turn.check_room(updates)
    return updates


def go_on_after_success(turn: Turn, activation: Activation, output: Json, updates: JsonObject) -> None:
    turn.write_state(updates)
    edges.follow(turn, activation, [None], output=output)


def go_on_after_failure(turn: Turn, activation: Activation, error: str) -> None:
    node_id = activation.node_id
    turn.emit("step_failed", activation, error=error)
    if not turn.graph.has_edge(node_id, FAILED):
        live_steps.fail_run(turn, node_id, "step_failed", f"Step '{node_id}' failed: {error}")
        return
    try:
        route = edges.choose(turn, node_id, FAILED)
    except edges.DeadEnd as dead_end:
        live_steps.fail_run(turn, node_id, dead_end.code, f"{dead_end}. Its last error: {error}")
        return
    turn.write_state({"error": {"node_id": node_id, "message": error}})
    edges.follow(turn, activation, route, deciding=True)


def _leave_unfinished(turn: Turn, work: Work, error: str) -> None:
    """Ends a step that would be retried if its run had not failed. It takes no edge, so a resume starts it again."""
    live_steps.end_work(turn, work, "failed", error=error)
    turn.emit("step_failed", work, error=error)
    turn.run.failed_nodes.add(work.node_id)


def _remember_request(turn: Turn, work: Work) -> None:
    if work.node_id not in turn.run.failed_requests:
        turn.run.failed_requests[work.node_id] = _digest(work.inserts)


def _digest(inserts: JsonObject) -> str:
    """Leaves `$now` out. Otherwise each resume would get a new key, and could repeat a request that succeeded."""
    return values.digest({path: value for path, value in inserts.items() if path != templates.NOW})[:12]


def _take_receipts(turn: Turn, work: Work) -> None:
    """Queues the step once all of its receipts are signed."""
    receipts = {path: turn.records.receipts[seq] for path, seq in work.awaited_receipts.items()}
    if any(receipt.claims for receipt in receipts.values()):
        work.due_at = turn.now + _RECEIPT_WAIT_SECONDS
        turn.records.work[work.number] = work
        return
    work.inserts |= {path: receipt.token for path, receipt in receipts.items()}
    work.awaited_receipts = {}
    _queue_again(turn, work)


def _queue_again(turn: Turn, work: Work) -> None:
    work.phase, work.holder, work.due_at, work.queued_at = "ready", None, None, turn.now
    turn.records.work[work.number] = work


def _jitter(turn: Turn, work: Work) -> float:
    """From 0.75 to 1. A hash spreads retries as well as chance does, and keeps the core pure."""
    return 1 - zlib.crc32(f"{turn.activation_id(work)}/{work.attempts}".encode()) / 2**34
