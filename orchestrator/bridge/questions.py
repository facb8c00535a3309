"""Posts open human gates to the webhook, and submits the answers that come back."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from orchestrator.alerts import outgoing_http
from orchestrator.alerts.failures import DeliveryError
from orchestrator.bridge.answers import Collector
from orchestrator.bridge.control_client import ControlClient
from orchestrator.bridge.files import DecisionDirectory, Progress, Question, question_name
from orchestrator_client import limits
from orchestrator_client.errors import Forbidden, NotFound, OrchestratorError, SetupError, Unauthenticated
from orchestrator_client.values import JsonObject

_TICK_SECONDS = 0.2
_LIST_SECONDS = 1
# The longer the list of open gates, the less often it is read.
_PAUSE_PER_SECOND_OF_LISTING = 10
# Posts run on threads, so that a slow webhook does not delay answers.
_POSTS_AT_ONCE = 4
_LONGEST_BACKOFF_SECONDS = 30
# For this long, a late answer is moved to `refused/` with the server's explanation of what closed its gate.
_REMEMBER_CLOSED_SECONDS = 7 * 86_400
# The gate's fields that a question includes, in addition to those that the protocol requires.
_GATE_FIELDS = (
    *("node_id", "activation_id", "gate_id", "subject_type", "allowed_outcomes", "rejection_outcomes", "context"),
    *("form", "rejection_form", "stage", "stage_name", "approvals", "approvals_needed", "eligible", "deadline_at"),
)

log = logging.getLogger(__package__)


@dataclass(frozen=True)
class _Post:
    sending: futures.Future[None]
    progress: Progress


class Bridge:
    def __init__(
        self,
        control: ControlClient,
        webhook_url: str,
        directory: Path,
        run_id: str | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._control, self._webhook_url, self._run_id, self._clock = control, _valid_url(webhook_url), run_id, clock
        self._directory = DecisionDirectory(directory)
        self._collector = Collector(control, self._directory, clock)
        self._questions = {each.name: each for each in self._directory.questions() if run_id in (None, each.run_id)}
        # The items of `gates.list`, by question name.
        self._open: dict[str, JsonObject] = {}
        self._list_at = self._post_at = -float("inf")
        self._pool = futures.ThreadPoolExecutor(_POSTS_AT_ONCE)
        self._posts: dict[str, _Post] = {}
        # For a question that the webhook did not take: when to try again, and how long that wait is.
        self._backoffs: dict[str, tuple[float, float]] = {}
        self._has_connected, self._last_error = False, ""
        self.ending: str | None = None

    def run(self) -> None:
        """Returns only if it serves one run, once that has ended."""
        while self.ending is None:
            with self._surviving_errors():
                self.tick()
            if self._posts and not self._last_error:
                futures.wait([post.sending for post in self._posts.values()], _TICK_SECONDS, futures.FIRST_COMPLETED)
            else:
                time.sleep(_LIST_SECONDS if self._last_error else _TICK_SECONDS)
        log.info("The run has ended: %s", self.ending)

    def tick(self) -> None:
        self._handle_finished_posts()
        ending = self._refresh_open_gates() if self._clock() >= self._list_at else None
        try:
            if self._collector.collect(self._questions):
                self._refresh_open_gates()  # Do not ask again what has just been closed.
        finally:
            self._post_due_questions()
        self.ending = ending

    @contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        try:
            yield
        except (OrchestratorError, OSError) as error:
            permanent = isinstance(error, Unauthenticated | Forbidden | NotFound)
            if permanent or (isinstance(error, SetupError) and not self._has_connected):
                raise
            if str(error) != self._last_error:
                log.warning("%s The bridge keeps trying.", f"{str(error).rstrip('.')}.")
            self._last_error, self._list_at = str(error), -float("inf")
        else:
            if self._last_error:
                log.info("The bridge is working again")
            self._last_error = ""

    def _refresh_open_gates(self) -> str | None:
        """Fetches the open gates. If the bridge serves one run and that has ended, returns its outcome."""
        began, call = self._clock(), self._control.call
        ending = call("workflow.status", workflow_id=self._run_id)["terminal_outcome"] if self._run_id else None
        found: dict[str, JsonObject] = {}
        cursor: str | None = ""
        while cursor is not None:
            page = call("gates.list", workflow_id=self._run_id, cursor=cursor, limit=limits.PAGE_SIZE)
            found |= {
                question_name(each["gate"]["activation_id"], each["gate"]["stage"]): each for each in page["items"]
            }
            cursor = page["next_cursor"]
        self._open, self._has_connected = found, True
        self._list_at = self._clock() + max(_LIST_SECONDS, (self._clock() - began) * _PAUSE_PER_SECOND_OF_LISTING)
        for name, question in list(self._questions.items()):
            if (name in found) != (question.closed_at is None):
                question.closed_at = None if name in found else time.time()
                self._directory.remember(question)
                self._backoffs.pop(name, None)
            elif question.closed_at and time.time() - question.closed_at > _REMEMBER_CLOSED_SECONDS:
                self._directory.forget(self._questions.pop(name))
        return ending or None

    def _post_due_questions(self) -> None:
        for name, item in list(self._open.items()):
            if len(self._posts) >= _POSTS_AT_ONCE or self._clock() < self._post_at:
                return
            gate, known = item["gate"], self._questions.get(name)
            progress = Progress(gate["approvals"], gate["escalated"], known.refusals if known else 0)
            if gate["unresolved"] or name in self._posts or (known and known.asked_at == progress):
                continue
            if name not in self._backoffs or self._clock() >= self._backoffs[name][0]:
                try:
                    self._post(name, item, progress)
                except NotFound:  # Removed or hidden since it was listed.
                    del self._open[name]

    def _post(self, name: str, item: JsonObject, progress: Progress) -> None:
        inspection = self._control.call("workflow.inspect", workflow_id=item["run_id"])
        if name not in self._questions:
            question = _question(item, inspection)
            self._directory.remember(question)  # Saved before posting, since the answer may come after a restart.
            self._questions[name] = question
        error = self._questions[name].error
        message = _message(name, item, inspection) | ({"previous_decision_error": error} if error else {})
        sending = self._pool.submit(outgoing_http.post, "The webhook", self._webhook_url, refusals=(), json=message)
        self._posts[name] = _Post(sending, progress)

    def _handle_finished_posts(self) -> None:
        for name in [name for name, post in self._posts.items() if post.sending.done()]:
            post, question = self._posts.pop(name), self._questions[name]
            try:
                post.sending.result()
            except DeliveryError as error:
                wait = min(2 * self._backoffs[name][1], _LONGEST_BACKOFF_SECONDS) if name in self._backoffs else 1
                self._backoffs[name] = (self._clock() + wait, wait)
                self._post_at = self._clock() + (error.retry_after or _TICK_SECONDS)
                log.warning("Asking about %s failed, and will be tried again: %r", question.activation_id, str(error))
                continue
            self._backoffs.pop(name, None)
            if question.refusals == post.progress.refusals:  # Otherwise there is a newer refusal to report.
                question.asked_at, question.error = post.progress, None
                self._directory.remember(question)
            log.info("Asked about gate %r at %s", question.gate_id, question.activation_id)


def _question(item: JsonObject, inspection: JsonObject) -> Question:
    gate = item["gate"]
    pins = next(
        each["resolved_gates"] for each in inspection["activations"] if each["activation_id"] == gate["activation_id"]
    )
    return Question(
        run_id=item["run_id"],
        **{name: gate[name] for name in ("node_id", "gate_id", "activation_id", "stage")},
        pinned=pins[gate["gate_id"]]["subject"] if pins else None,
        takes_subject=bool(gate["subject_type"]) and not pins,
    )


def _message(name: str, item: JsonObject, inspection: JsonObject) -> JsonObject:
    gate = item["gate"]
    return {
        "workflow_id": item["run_id"],
        "workflow_name": item["workflow_name"],
        "gate_name": gate["prompt"],
        **{field: gate[field] for field in _GATE_FIELDS},
        **({"subject": gate["subject"]} if gate["subject"] else {}),
        "outputs": {each["definition_id"]: each["value"] for each in inspection["outputs"]},
        "decision_file": f"{name}.json",
    }


def _valid_url(webhook_url: str) -> str:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(webhook_url.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return str(url)
    raise SetupError("--webhook-url must be an address such as https://chat.example.com/ask")
