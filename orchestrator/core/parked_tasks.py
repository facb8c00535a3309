"""The life of a gated Celery task whose message is parked on the server.

A message on the team's broker is only a hint: whichever worker claims the task first runs it, and the server has it
sent again until one does. `due_at` is when the server next looks at a task, and None means that it has no reason to.
"""

from dataclasses import dataclass
from typing import Literal

from orchestrator_client.celery_tasks.protocol import Verdict

# A message that nobody claims is sent again ever less often, so that a long queue does not fill with copies.
_LONGEST_RESEND_SECONDS = 600


@dataclass
class ParkedTask:
    """A new field needs a default, so that older rows still open."""

    run_id: str
    # Digests of the task's name and arguments as they were asked and as they were approved, and of its policy.
    asked: str
    policy: str
    approved: str | None = None
    # `silent` is a running task whose lease has lapsed.
    phase: Literal["parked", "running", "silent", "done"] = "parked"
    holder: str | None = None
    # Celery's count, which the next message must have reached.
    retries: int = 0
    recoveries: int = 0
    sends: int = 0
    expires_at: float | None = None
    revoked: bool = False

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and self.expires_at <= now


def refusal_of_claim(task: ParkedTask, *, run_ended: bool, holder: str, retries: int) -> Verdict | None:
    """Why this message may not take the task, if it may not."""
    if task.phase in ("running", "silent") and task.holder != holder:
        return "busy" if retries > task.retries else "duplicate"
    if task.phase == "done" or retries < task.retries:
        return "duplicate"
    return None if run_ended else "parked"


def claim(task: ParkedTask, now: float, *, holder: str, retries: int, max_recoveries: int) -> Verdict:
    task.phase, task.holder, task.retries, task.sends = "running", holder, retries, 0
    if task.revoked:
        return "revoked"
    if task.expired(now):
        return "expired"
    return "lost" if task.recoveries > max_recoveries else "answered"


def fall_due(task: ParkedTask, now: float, lease_seconds: float, *, run_ended: bool) -> tuple[bool, float | None]:
    """Returns whether to send its message now, and its next `due_at`."""
    if task.phase == "done":
        return False, None
    if task.phase == "running":
        # The outage may have been the server's, so the worker gets time to report before it counts as dead.
        task.phase = "silent"
        return False, now + lease_seconds / 2
    if task.phase == "silent":
        task.phase, task.recoveries = "parked", task.recoveries + 1
    pause = min(lease_seconds / 3 * 2 ** min(task.sends, 20), _LONGEST_RESEND_SECONDS)
    task.sends += run_ended
    return run_ended, now + pause


def renew(task: ParkedTask) -> None:
    """Also takes back a recovery that no other worker has claimed yet."""
    task.recoveries -= task.phase == "parked"
    task.phase = "running"


def release(task: ParkedTask, retries: int) -> None:
    """The task has sent its own retry, which may claim it."""
    task.phase, task.holder, task.retries = "parked", None, retries
