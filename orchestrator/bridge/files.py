"""The decision directory, which holds all of the bridge's state.

The transport writes answers at the top. Each moves to `submitting/`, and once the server has replied to `recorded/` or
`refused/`. `asked/` says what each question was about. Every change is one rename, so the bridge may die at any point.
"""

import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from orchestrator_client import limits, values
from orchestrator_client.errors import SetupError
from orchestrator_client.values import Json

Folder = Literal["submitting", "recorded", "refused"]


class Progress(NamedTuple):
    """A question is asked again whenever one of these changes."""

    approvals: int
    escalated: bool
    refusals: int


class Question(BaseModel):
    """One stage of one activation. An answer applies only to that stage, even if another is open by then."""

    run_id: str
    node_id: str
    gate_id: str
    activation_id: str
    stage: int
    pinned: dict[str, Any] | None
    # The gate has a subject, but leaves it to the decision to supply.
    takes_subject: bool
    # The gate's progress when the webhook last accepted the question.
    asked_at: Progress | None = None
    refusals: int = 0
    # Why the last answer was refused, until the webhook has been told.
    error: str | None = None
    closed_at: float | None = None

    @property
    def name(self) -> str:
        return question_name(self.activation_id, self.stage)


def question_name(activation_id: str, stage: int) -> str:
    return f"decision-{activation_id}-stage-{stage}"


@dataclass(frozen=True)
class AnswerFile:
    path: Path
    # These change while the file is being written. `changed_at` also changes when its permissions are corrected.
    size: int
    written_at: int
    changed_at: int

    @classmethod
    def at(cls, path: Path) -> "AnswerFile":
        file = path.stat()
        return cls(path, file.st_size, file.st_mtime_ns, file.st_ctime_ns)

    @property
    def question(self) -> str:
        """`NAME.json` answers a question. So does `NAME.anything.json`, which lets several users answer at once."""
        return self.path.name.partition(".")[0]

    def read(self) -> Json:
        """Raises OSError or ValueError."""
        if self.size > limits.BODY_BYTES:
            raise ValueError(f"it is larger than the limit of {limits.BODY_BYTES >> 20} MiB")
        return values.parse(self.path.read_bytes())


class DecisionDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.stat().st_mode & stat.S_IWOTH:
                raise SetupError(f"Any user could put a decision in {path}. Run `chmod o-w` on it, or choose another.")
            self._folder("asked")
        except OSError as error:
            raise SetupError(f"Cannot use {path} as the decision directory: {error.strerror}") from None

    def questions(self) -> Iterator[Question]:
        for path in self._folder("asked").glob("*.json"):
            with suppress(OSError, ValidationError):  # A damaged file is skipped, and its question is posted again.
                yield Question.model_validate_json(path.read_bytes())

    def remember(self, question: Question) -> None:
        draft = self._folder("asked") / f"{question.name}.draft"
        draft.write_bytes(question.model_dump_json().encode())
        draft.replace(draft.with_suffix(".json"))

    def forget(self, question: Question) -> None:
        (self._folder("asked") / f"{question.name}.json").unlink(missing_ok=True)

    def answers(self) -> list[AnswerFile]:
        """Oldest first."""
        found = []
        for path in [*self.path.glob("submitting/decision-*.json"), *self.path.glob("decision-*.json")]:
            with suppress(FileNotFoundError):
                if path.is_file():
                    found.append(AnswerFile.at(path))
        return sorted(found, key=lambda answer: answer.written_at)

    def move(self, answer: AnswerFile, folder: Folder) -> AnswerFile:
        """Gives the file a new name, so that no answer overwrites another."""
        return AnswerFile.at(answer.path.rename(self._folder(folder) / f"{answer.question}.{time.time_ns()}.json"))

    def refuse(self, answer: AnswerFile, why: str) -> None:
        self.move(answer, "refused").path.with_suffix(".txt").write_bytes(values.storable(f"{why}\n").encode())

    def _folder(self, name: str) -> Path:
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name
