"""How a request, or any other run, was answered."""

from typing import Any, Literal

from orchestrator_client import models


class Answer(models.Answer):
    """True only if it is approved."""

    run_id: str
    outcome: Literal["success", "rejected", "timed_out", "failed", "cancelled"] | None
    """Null while the run waits."""
    approved: bool
    values: dict[str, Any] | None
    """The input's keys with their final values. Null unless approved."""
    reason: str | None
    """That of the last vote that decided."""
    decided_by: list[str]
    url: str
    """The run's page in the console."""

    def __bool__(self) -> bool:
        return self.approved


class Answers(models.Answer):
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

    def __str__(self) -> str:
        return str(self.args[0])
