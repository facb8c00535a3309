"""Posts open human gates to the webhook, and has their answers collected."""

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
_REST_PER_SECOND_OF_LISTING = 10
# On threads, so that a slow webhook holds up no answer.
_POSTS_AT_ONCE = 4
_LONGEST_BACKOFF_SECONDS = 30
# Until then, a late answer is filed as refused, with the server's word on what closed its gate.
_REMEMBER_CLOSED_SECONDS = 7 * 86_400
# What a question repeats of the gate, besides the fields that every bridge of the protocol sends.
_SHOWN = (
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
        self._control, self._webhook_url, self._run_id, self._clock = control, _checked(webhook_url), run_id, clock
        self._directory = DecisionDirectory(directory)
        self._collector = Collector(control, self._directory, clock)
        self._questions = {each.name: each for each in self._directory.questions() if run_id in (None, each.run_id)}
        # The items of `gates.list`, by the name of the question that each raises.
        self._open: dict[str, JsonObject] = {}
        self._list_at = self._post_at = -float("inf")
        self._pool = futures.ThreadPoolExecutor(_POSTS_AT_ONCE)
        self._posts: dict[str, _Post] = {}
        # For a question that the webhook did not take: when to try again, and how long that wait is.
        self._backoffs: dict[str, tuple[float, float]] = {}
        self._reached, self._trouble = False, ""
        self.ending: str | None = None

    def run(self) -> None:
        """Returns only if it serves one run, once that has ended."""
        while self.ending is None:
            with self._outlasting_trouble():
                self.tick()
            if self._posts and not self._trouble:
                futures.wait([post.sending for post in self._posts.values()], _TICK_SECONDS, futures.FIRST_COMPLETED)
            else:
                time.sleep(_LIST_SECONDS if self._trouble else _TICK_SECONDS)
        log.info("The run has ended: %s", self.ending)

    def tick(self) -> None:
        self._note_posts()
        ending = self._list() if self._clock() >= self._list_at else None
        try:
            if self._collector.collect(self._questions):
                self._list()  # Do not ask again what has just been closed.
        finally:
            self._ask()
        self.ending = ending

    @contextmanager
    def _outlasting_trouble(self) -> Iterator[None]:
        try:
            yield
        except (OrchestratorError, OSError) as error:
            hopeless = isinstance(error, Unauthenticated | Forbidden | NotFound)
            if hopeless or (isinstance(error, SetupError) and not self._reached):
                raise
            if str(error) != self._trouble:
                log.warning("%s The bridge keeps trying.", f"{str(error).rstrip('.')}.")
            self._trouble, self._list_at = str(error), -float("inf")
        else:
            if self._trouble:
                log.info("The bridge is working again")
            self._trouble = ""

    def _list(self) -> str | None:
        """Learns what is open. Returns how the one run has ended, if it has."""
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
        self._open, self._reached = found, True
        self._list_at = self._clock() + max(_LIST_SECONDS, (self._clock() - began) * _REST_PER_SECOND_OF_LISTING)
        for name, question in list(self._questions.items()):
            if (name in found) != (question.closed_at is None):
                question.closed_at = None if name in found else time.time()
                self._directory.remember(question)
                self._backoffs.pop(name, None)
            elif question.closed_at and time.time() - question.closed_at > _REMEMBER_CLOSED_SECONDS:
                self._directory.forget(self._questions.pop(name))
        return ending or None

    def _ask(self) -> None:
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
        seen = self._control.call("workflow.inspect", workflow_id=item["run_id"])
        if name not in self._questions:
            question = _question(item, seen)
            self._directory.remember(question)  # First, since the answer may outlive this process.
            self._questions[name] = question
        error = self._questions[name].error
        message = _message(name, item, seen) | ({"previous_decision_error": error} if error else {})
        sending = self._pool.submit(outgoing_http.post, "The webhook", self._webhook_url, refusals=(), json=message)
        self._posts[name] = _Post(sending, progress)

    def _note_posts(self) -> None:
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
            if question.refusals == post.progress.refusals:  # Otherwise there is a newer refusal to tell of.
                question.asked_at, question.error = post.progress, None
                self._directory.remember(question)
            log.info("Asked about gate %r at %s", question.gate_id, question.activation_id)


def _question(item: JsonObject, seen: JsonObject) -> Question:
    gate = item["gate"]
    pins = next(
        each["resolved_gates"] for each in seen["activations"] if each["activation_id"] == gate["activation_id"]
    )
    return Question(
        run_id=item["run_id"],
        **{name: gate[name] for name in ("node_id", "gate_id", "activation_id", "stage")},
        pinned=pins[gate["gate_id"]]["subject"] if pins else None,
        takes_subject=bool(gate["subject_type"]) and not pins,
    )


def _message(name: str, item: JsonObject, seen: JsonObject) -> JsonObject:
    gate = item["gate"]
    return {
        "workflow_id": item["run_id"],
        "workflow_name": item["workflow_name"],
        "gate_name": gate["prompt"],
        **{field: gate[field] for field in _SHOWN},
        **({"subject": gate["subject"]} if gate["subject"] else {}),
        "outputs": {each["definition_id"]: each["value"] for each in seen["outputs"]},
        "decision_file": f"{name}.json",
    }


def _checked(webhook_url: str) -> str:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(webhook_url.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return str(url)
    raise SetupError("--webhook-url must be an address such as https://chat.example.com/ask")
