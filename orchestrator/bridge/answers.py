"""Takes answers from the decision directory to the server. Each is tried until it is accepted or refused."""

import logging
import time
from collections.abc import Callable, Mapping

from orchestrator.bridge.control_client import ControlClient
from orchestrator.bridge.files import AnswerFile, DecisionDirectory, Question
from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest, OrchestratorError, Unauthenticated
from orchestrator_client.values import Json, JsonObject

# How long a file that is not JSON must lie unchanged before we take it that nobody is still writing it.
STILL_SECONDS = 10

log = logging.getLogger(__package__)


class Collector:
    def __init__(
        self, control: ControlClient, directory: DecisionDirectory, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._control, self._directory, self._clock = control, directory, clock
        # When to complain of each file that cannot be read, and why. Never, once we have.
        self._unreadable: dict[AnswerFile, tuple[float, str]] = {}

    def collect(self, questions: Mapping[str, Question]) -> bool:
        """Returns whether anything was settled. If the server fails on an answer, that is raised after the others."""
        answers = [each for each in self._directory.answers() if each.question in questions]
        self._unreadable = {each: self._unreadable[each] for each in answers if each in self._unreadable}
        settled, failure = False, None
        for file in answers:
            try:
                settled |= self._take(file, questions[file.question])
            except (OrchestratorError, OSError) as error:
                failure = error
        if failure:
            raise failure
        return settled

    def _take(self, file: AnswerFile, question: Question) -> bool:
        if file in self._unreadable:
            return self._wait_out(file, question)
        try:
            answer = file.read()
        except (OSError, ValueError) as error:
            self._unreadable[file] = (self._clock() + STILL_SECONDS, f"The decision file cannot be read: {error}")
            return False
        if file.path.parent == self._directory.path:
            # Moved and then read again, so that an answer written over it meanwhile is not filed away unread.
            return self._take(self._directory.move(file, "submitting"), question)
        try:
            result = self._control.call("workflow.command", workflow_id=question.run_id, **_command(question, answer))
        except OrchestratorError as error:
            if error.status >= 500 or isinstance(error, Unauthenticated):
                raise
            self._ask_again(question, error.message)
            self._directory.refuse(file, error.message)
        else:
            self._directory.move(file, "recorded")
            done = "had been recorded before" if result.get("idempotent") else "is recorded"
            log.info("%s by %r at %s %s", answer["decision"], answer["actor"], question.activation_id, done)
        return True

    def _wait_out(self, file: AnswerFile, question: Question) -> bool:
        """The file stays while its question is open, since a slow writer may yet finish it."""
        due, why = self._unreadable[file]
        if self._clock() >= due:
            self._unreadable[file] = (float("inf"), why)
            self._ask_again(question, why)
            return True
        if question.closed_at and due == float("inf"):
            self._directory.refuse(file, why)
        return False

    def _ask_again(self, question: Question, why: str) -> None:
        log.warning("An answer at %s is refused: %r", question.activation_id, why)
        question.error, question.refusals = values.storable(why), question.refusals + 1
        self._directory.remember(question)


def _command(question: Question, answer: Json) -> JsonObject:
    """The server checks the rest."""
    if not isinstance(answer, dict) or answer.get("decision") not in ("satisfy", "reject"):
        raise InvalidRequest('An answer is an object whose `decision` is "satisfy" or "reject"')
    reason, evidence = answer.get("reason"), answer.get("evidence")
    if evidence and isinstance(reason, str) and reason.strip():
        reason += f"\nevidence: {values.as_text(evidence)}"
    response_hash = values.digest(answer)
    return {
        "op": "gate",
        "operation": answer["decision"],
        "node_id": question.node_id,
        "gate_id": question.gate_id,
        "activation_id": question.activation_id,
        "stage": question.stage,
        "subject": answer.get("subject") if question.takes_subject else question.pinned,
        "actor": answer.get("actor"),
        "reason": reason,
        "outcome": answer.get("outcome"),
        "input": answer.get("input"),
        "source": "bridge",
        "response_hash": response_hash,
        "evidence_ids": [f"ev_bridge_{response_hash}"],
    }
