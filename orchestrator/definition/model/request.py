"""A request: one human gate, asked from somebody's own code with no workflow."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, ValidationError, model_validator

from orchestrator.definition.checks.faults import nearest, path_of, quoted
from orchestrator.definition.model.base import Name
from orchestrator.definition.model.calendar import Calendar
from orchestrator.definition.model.gates import HumanGateConfig, OnTimeout
from orchestrator.definition.reading import size_limits
from orchestrator_client import limits
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import JsonObject, few_fields


class ApprovalRequest(HumanGateConfig):
    prompt: Annotated[str, Field(pattern=r"\S", max_length=limits.PROMPT_CHARACTERS)]
    """What is asked. Plain text, not a template."""
    values: JsonObject = {}
    """What is being approved. All of it is shown and signed."""
    editable: list[Name] = []
    """The keys of `values` that a reviewer may change, each to a value of the same JSON type."""
    requested_by: str | None = None
    """A name, email or alias, recorded as the caller's word."""
    visible_to: list[Name] | None = None
    """Roles. If given, the request exists only for them, admins, its maker and those whom it asks."""
    calendar: Calendar | None = None
    """The business hours in which reminders and deadlines count."""
    replaces: Annotated[str, Field(min_length=1)] | None = None
    """A new request withdraws the same user's waiting ones that have the same text here."""
    human_only: StrictBool | None = True
    on_timeout: OnTimeout = "auto_reject"

    @classmethod
    def parse(cls, fields: JsonObject) -> Self:
        """Raises InvalidRequest."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidRequest(f"{path_of(fault['loc'])}: {fault['msg'].removeprefix('Value error, ')}") from None

    @model_validator(mode="before")
    @classmethod
    def _known_and_small(cls, fields: Any) -> Any:
        """Runs first, because pydantic would build an error for each of a million bad entries."""
        if not isinstance(few_fields(fields), dict):
            return fields
        for name in fields:
            if name not in cls.model_fields:
                raise InvalidRequest(f"A request has no field {quoted(name)}{nearest(name, cls.model_fields)}")
        if fault := size_limits.fault({name: each for name, each in fields.items() if name != "values"}):
            raise InvalidRequest(str(fault))
        return fields
