"""The control protocol's gate command, which is validated and then turned into an ordinary decision."""

from datetime import datetime
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from orchestrator.api import errors
from orchestrator.core.gates.records import Decision, Operation, Verdict
from orchestrator_client import values
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import JsonObject

Text = Annotated[str, Field(pattern=r"\S")]

_OPERATIONS: dict[str, Operation] = {
    "satisfy": "approve",
    "reject": "reject",
    "waive": "waive",
    "external_result": "report",
}
_REQUIRED_FOR_DECISION = ("actor", "reason")
_REQUIRED_FOR_RESULT = ("poll_id", "source", "result", "observed_at", "response_hash")


class GateCommand(BaseModel):
    """Bridges that were written for another server may send fields of their own, so unknown ones are ignored."""

    model_config = ConfigDict(strict=True)

    op: Literal["gate"] = "gate"
    operation: Literal["satisfy", "reject", "waive", "external_result"]
    node_id: str
    gate_id: str
    activation_id: str
    evidence_ids: Annotated[list[Text], Field(min_length=1, fail_fast=True)]
    subject: dict[str, Any] | None = None
    source: str | None = None
    response_hash: str | None = None
    actor: str | None = None
    reason: str | None = None
    outcome: str | None = None
    input: dict[str, Any] = {}
    stage: int | None = None
    on_behalf_of: str | None = None
    poll_id: str | None = None
    result: Verdict | None = None
    observed_at: str | None = None

    @field_validator("observed_at")
    @classmethod
    def _is_a_time(cls, text: str) -> str:
        try:
            datetime.fromisoformat(text)
        except ValueError:
            raise ValueError("must be a time such as 2026-01-02T03:04:05Z") from None
        return text

    @classmethod
    def read(cls, fields: JsonObject) -> "GateCommand":
        """Null and empty text count as absent, since typed clients send every field."""
        _refuse_misspelt(values.few_fields(fields))
        try:
            command = cls.model_validate({name: value for name, value in fields.items() if value not in (None, "")})
        except ValidationError as error:
            raise errors.invalid(error.errors()) from None
        required = _REQUIRED_FOR_RESULT if command.operation == "external_result" else _REQUIRED_FOR_DECISION
        if missing := [name for name in required if not (getattr(command, name) or "").strip()]:
            raise InvalidRequest(f"The operation '{command.operation}' needs {', '.join(missing)}")
        return command

    def decision(self) -> Decision:
        given = {name: value for name, value in self if name not in ("op", "operation", "actor")}
        return Decision(_OPERATIONS[self.operation], anybody_may_repeat=True, **given)


def _refuse_misspelt(fields: JsonObject) -> None:
    """Ignoring a misspelt field is unsafe: `outcom` would approve with the default outcome."""
    unknown = sorted(fields.keys() - GateCommand.model_fields.keys())
    for absent in sorted(GateCommand.model_fields.keys() - fields.keys()):
        if near := get_close_matches(absent, unknown, n=1, cutoff=0.8):
            raise InvalidRequest(f"A gate command has no field '{near[0]}'; did you mean '{absent}'?")
