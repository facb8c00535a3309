"""The config of gates."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictBool

from orchestrator.definition.model.base import Id, Model, Name, Outcome
from orchestrator.definition.model.placeholders import CountOrPlaceholder, SecondsOrPlaceholder
from orchestrator.definition.model.show import ShowEntry
from orchestrator_client.values import JsonObject

Mode = Literal["any", "all", "majority"]
OnTimeout = Literal["auto_approve", "auto_reject", "escalate"]
Outcomes = Annotated[list[Outcome], Field(min_length=1)]


class Approver(Model):
    type: Literal["role", "user"]
    value: Name
    """A role, or a user's name, email or alias. May be a template that gives text or a list."""


def _from_short_form(given: object) -> object:
    if not isinstance(given, str):
        return given
    kind, _, value = (part.strip() for part in given.partition(":"))
    if kind not in ("role", "user") or not value:
        raise ValueError(f"{given[:80]!r} does not say whether it is a role or a user; write role:NAME or user:NAME")
    return {"type": kind, "value": value}


Approvers = list[Annotated[Approver, BeforeValidator(_from_short_form, json_schema_input_type=Approver | str)]]


class Reminder(Model):
    after_seconds: SecondsOrPlaceholder
    action: Literal["remind", "escalate"]


class Stage(Model):
    name: Name | None = None
    approvers: Approvers
    mode: Mode = "any"
    min_approvals: CountOrPlaceholder | None = None
    when: str | None = None
    """An expression. The stage is skipped if it is false when the gate opens."""
    fallback_approvers: Approvers = []
    reminders: list[Reminder] = []
    deadline_seconds: SecondsOrPlaceholder | None = None
    on_timeout: OnTimeout | None = None


class NodeOutput(Model):
    node_id: Id
    output_id: Name


class FromNodeOutput(Model):
    from_node_output: NodeOutput


class FromState(Model):
    from_state: Name


class GateConfig(Model):
    """What both kinds of gate take."""

    prompt: str
    """What is asked. A template."""
    gate_id: Name | None = None
    """Its name in the control protocol. Default: the node's id."""
    subject_type: Name | None = None
    subject_binding: dict[str, str | FromNodeOutput | FromState] | None = None
    allow_waive: StrictBool | None = None
    deadline_seconds: SecondsOrPlaceholder | None = None

    @property
    def subject_kind(self) -> str | None:
        """The `type` of the gate's subject, if it has one."""
        bound = (self.subject_binding or {}).get("type")
        return self.subject_type or (bound if isinstance(bound, str) else None)


class ExternalGateConfig(GateConfig):
    pass


class HumanGateConfig(GateConfig):
    show: list[ShowEntry] = []
    """State keys put in front of the reviewer, each alone or with how to show it."""
    form: JsonObject | None = None
    """JSON Schema for the input of each approval."""
    rejection_form: JsonObject | None = None
    approvers: Approvers | None = None
    mode: Mode | None = None
    min_approvals: CountOrPlaceholder | None = None
    stages: list[Stage] | None = None
    fallback_approvers: Approvers = []
    reminders: list[Reminder] = []
    on_timeout: OnTimeout = "escalate"
    allow_self_approval: StrictBool = True
    allow_delegation: StrictBool = True
    allow_bulk: StrictBool | None = None
    """Whether it may be decided together with others. Default: true, unless it has a subject."""
    exclude: list[str] = []
    """People who cannot approve: templates that each give a name, email or alias, or a list of them."""
    distinct_approvers: StrictBool = False
    human_only: StrictBool | None = None
    allowed_outcomes: Outcomes | None = None
    rejection_outcomes: Outcomes | None = None
