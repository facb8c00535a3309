"""Answers the requests of decorated functions and of `ask`, in a test's own process."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Literal, Self

from orchestrator.definition import requests
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.testing.sandbox import Sandbox
from orchestrator_client.answers import Answer
from orchestrator_client.asking.encoding import encode
from orchestrator_client.methods.requests import RequestMethods
from orchestrator_client.values import JsonObject

_NAME = "reviewer"


@dataclass(frozen=True)
class Asked:
    """A request as a reviewer would get it."""

    prompt: str | None
    """None if it names a saved workflow."""
    values: dict[str, Any]
    fields: dict[str, Any]
    """The rest, such as `approvers`."""


@dataclass(frozen=True)
class _Reply:
    outcome: Literal["success", "rejected", "timed_out"]
    edits: JsonObject
    reason: str | None


class Reviewer:
    """Inside `with Reviewer() as reviewer`, each request takes the next reply that the test has lined up.

    A request with no reply, or a reply that is left over, fails the test. A request or an edit that a server would
    refuse raises the same error. Who may sign is not tested here; `Sandbox` does that.
    """

    def __init__(self) -> None:
        self.asked: list[Asked] = []
        self._replies: deque[_Reply] = deque()

    def approve(self, edits: dict[str, Any] | None = None, *, reason: str | None = None) -> None:
        self._replies.append(_Reply("success", encode(edits or {}), reason))

    def reject(self, reason: str | None = None) -> None:
        self._replies.append(_Reply("rejected", {}, reason))

    def time_out(self) -> None:
        self._replies.append(_Reply("timed_out", {}, None))

    def __enter__(self) -> Self:
        self._outer, RequestMethods._stand_in = RequestMethods._stand_in, self._answer
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        RequestMethods._stand_in = self._outer
        if self._replies and failure is None:
            raise AssertionError(f"{len(self._replies)} of the reviewer's replies had no request")

    def _answer(self, body: JsonObject) -> Answer:
        given = body["values"]
        fields = {name: value for name, value in body.items() if name not in ("prompt", "values")}
        self.asked.append(Asked(body.get("prompt"), given, fields))
        sandbox = None if "workflow" in body else _with_form_of(ApprovalRequest.parse(body))
        if not self._replies:
            raise AssertionError(f"No reply is lined up for this request: {body.get('prompt') or body['workflow']}")
        reply = self._replies.popleft()
        answer = Answer.pending(f"request{len(self.asked)}", "")
        answer.outcome, answer.reason = reply.outcome, reply.reason
        answer.decided_by = [] if reply.outcome == "timed_out" else [_NAME]
        if reply.outcome == "success":
            final = sandbox.approve(_NAME, reply.edits).state if sandbox else given | reply.edits
            answer.approved, answer.values = True, {key: final[key] for key in given}
        return answer


def _with_form_of(request: ApprovalRequest) -> Sandbox:
    """Checks the request, and opens a gate that has its form and that one user can pass."""
    document = requests.document(request)
    requests.check(document)
    (gate,) = document["nodes"]
    config = {name: gate["config"][name] for name in ("prompt", "show", "form")}
    sandbox = Sandbox(document | {"nodes": [gate | {"config": config}], "visible_to": None})
    sandbox.add_user(_NAME, "approver")
    sandbox.start(request.values)
    return sandbox
