"""How a request, or any other run, was answered."""

from typing import Any, Literal, Self

from orchestrator_client import models

OUTCOME_WORDS = {
    None: "is waiting",
    "success": "was approved",
    "rejected": "was rejected",
    "timed_out": "was not answered in time",
    "failed": "failed",
    "cancelled": "was withdrawn",
}


class Answer(models.Model):
    """True only if it is approved."""

    run_id: str
    outcome: Literal["success", "rejected", "timed_out", "failed", "cancelled"] | None
    """Null while the run waits."""
    approved: bool
    values: dict[str, Any] | None
    """The input's keys with their final values. Null unless approved."""
    reason: str | None
    """The reason that came with the last deciding vote."""
    decided_by: list[str]
    url: str
    """The run's page in the console."""
    receipt: str | None = None
    """The receipt of the gate that was decided last. Null while the run waits, and if no gate was decided."""

    def __bool__(self) -> bool:
        return self.approved

    @classmethod
    def pending(cls, run_id: str, url: str) -> Self:
        return cls(run_id=run_id, outcome=None, approved=False, values=None, reason=None, decided_by=[], url=url)

    def in_words(self) -> str:
        """Such as `was rejected by ann: Too much`."""
        by = f" by {', '.join(self.decided_by)}" if self.decided_by else ""
        return f"{OUTCOME_WORDS[self.outcome]}{by}{f': {self.reason}' if self.reason else ''}"


class Answers(models.Model):
    answers: list[Answer]
    """Of those runs that have ended."""
    missing: list[str]
    """The ids of runs that do not exist, or that the caller may not see."""


class Rejected(Exception):
    """A call that needed approval did not get it, so it did not run. `answer.outcome` says why."""

    def __init__(self, message: str, answer: Answer | dict[str, Any]) -> None:
        self.answer = Answer.model_validate(answer)
        # Plain JSON, because Celery's result backends store an exception's arguments and build it again from them.
        super().__init__(message, self.answer.model_dump(mode="json"))

    @classmethod
    def of(cls, function_name: str, answer: Answer, error: str | None = None) -> Self:
        cause = f"{answer.in_words()}: {error}" if error else answer.in_words()
        return cls(f"{function_name} did not run, because its request {cause}", answer)

    def __str__(self) -> str:
        return str(self.args[0])
