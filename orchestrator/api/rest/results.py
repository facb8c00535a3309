"""The route by which CI reports a verdict. CI knows a commit, and not our ids."""

from typing import Any

from pydantic import field_validator

from orchestrator.api.control.gate_command import Text
from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import Body, Items, TheCaller, TheEngine
from orchestrator.core.gates.records import Decision, Verdict
from orchestrator.engine.commands import decisions
from orchestrator_client import values
from orchestrator_client.durations import PositiveSeconds
from orchestrator_client.models import Model

router = routing.router("Gates")


class ResultRequest(Body):
    gate_id: Text
    subject: dict[str, Any]
    """Equal in every field to what the gates have pinned."""
    result: Verdict
    source: Text
    """Who reports, such as the CI system's name."""
    poll_id: Text
    """Names this report. A gate takes it once, and refuses another report under the same name."""
    evidence_ids: Items[Text] | None = None
    keep_seconds: PositiveSeconds | None = None
    """If no such gate is open, the verdict is kept this long for the first that opens, or until a later verdict."""

    @field_validator("subject")
    @classmethod
    def _has_a_type(cls, subject: dict[str, Any]) -> dict[str, Any]:
        if not (isinstance(subject.get("type"), str) and subject["type"]):
            raise ValueError("a subject needs a `type`, as text")
        return subject


class Reached(Model):
    runs: list[str]
    """The ids of the runs that had such a gate open, possibly none."""


@router.post("/results")
def report_result(engine: TheEngine, caller: TheCaller, body: ResultRequest) -> Reached:
    """Applies a verdict to every open external gate with that id and exactly that pinned subject."""
    said: dict[str, Any] = dict(body) | {"evidence_ids": body.evidence_ids or []}
    del said["keep_seconds"]
    decision = Decision("report", response_hash=values.digest(said), **said)
    return Reached(runs=decisions.report(engine, caller, decision, body.keep_seconds))
