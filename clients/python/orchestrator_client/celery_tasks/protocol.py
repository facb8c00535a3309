"""What workers and the server say to each other about gated tasks."""

from typing import Literal

from orchestrator_client import models
from orchestrator_client.answers import Answer

Verdict = Literal["parked", "duplicate", "busy", "unasked", "answered", "revoked", "expired", "lost"]


class TaskClaim(models.Model):
    verdict: Verdict
    """`parked`: it waits on the server. `duplicate`: another message stands for it. `busy`: its previous try has not
    ended. `unasked`: it needs no approval. With any other, the caller holds the task and must report its end."""
    run_id: str | None = None
    answer: Answer | None = None
    error: str | None = None
    """The run's error, if its outcome is `failed`."""
    recoveries: int = 0
    """How often a worker held the task and fell silent."""
    lease_seconds: float = 0


class DueTask(models.Model):
    run_id: str
    name: str
    message: str
    retries: int


class DueTasks(models.Model):
    tasks: list[DueTask]
