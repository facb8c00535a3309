"""Submits the answers in the decision directory to the server. Each is tried until it is accepted or refused."""

import logging
import time
from collections.abc import Callable, Mapping

from orchestrator.bridge.control_client import ControlClient
from orchestrator.bridge.files import AnswerFile, DecisionDirectory, Question
from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest, OrchestratorError, Unauthenticated
from orchestrator_client.values import Json, JsonObject

# A file that is not JSON may still be being written. It is refused only after staying unchanged for this long.
STILL_SECONDS = 10

log = logging.getLogger(__package__)


class Collector:
    def __init__(
        self, control: ControlClient, directory: DecisionDirectory, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._control, self._directory, self._clock = control, directory, clock
        # For each unreadable file: when to report it (infinity once that is done), and the cause.
        self._unreadable: dict[AnswerFile, tuple[float, str]] = {}

    def collect(self, questions: Mapping[str, Question]) -> bool:
        """Returns whether any answer was recorded or refused. A server error is raised after all have been tried."""
        answers = [each for each in self._directory.answers() if each.question in questions]
        self._unreadable = {each: self._unreadable[each] for each in answers if each in self._unreadable}
        settled, failure = False, None
        for file in answers:
            try:
                settled |= self._submit(file, questions[file.question])
            except (OrchestratorError, OSError) as error:
                failure = error
        if failure:
            raise failure
        return settled

    def _submit(self, file: AnswerFile, question: Question) -> bool:
        if file in self._unreadable:
            return self._handle_unreadable(file, question)
        try:
            answer = file.read()
        except (OSError, ValueError) as error:
            self._unreadable[file] = (self._clock() + STILL_SECONDS, f"The decision file cannot be read: {error}")
            return False
        if file.path.parent == self._directory.path:
            # Move it and read it again, since another answer may have overwritten it after the first read.
            return self._submit(self._directory.move(file, "submitting"), question)
        try:
            result = self._control.call("workflow.command", workflow_id=question.run_id, **_command(question, answer))
        except OrchestratorError as error:
            if error.status >= 500 or isinstance(error, Unauthenticated):
                raise
            self._record_refusal(question, error.message)
            self._directory.refuse(file, error.message)
        else:
            self._directory.move(file, "recorded")
            done = "had been recorded before" if result.get("idempotent") else "is recorded"
            log.info("%s by %r at %s %s", answer["decision"], answer["actor"], question.activation_id, done)
        return True

    def _handle_unreadable(self, file: AnswerFile, question: Question) -> bool:
        """The file stays while its question is open, since a slow writer may yet finish it."""
        due, why = self._unreadable[file]
        if self._clock() >= due:
            self._unreadable[file] = (float("inf"), why)
            self._record_refusal(question, why)
            return True
        if question.closed_at and due == float("inf"):
            self._directory.refuse(file, why)
        return False

    def _record_refusal(self, question: Question, why: str) -> None:
        log.warning("An answer at %s is refused: %r", question.activation_id, why)
        question.error, question.refusals = values.storable(why), question.refusals + 1
        self._directory.remember(question)


def _command(question: Question, answer: Json) -> JsonObject:
    """Turns an answer into a gate command. Only `decision` is checked here; the server checks the other fields."""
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
