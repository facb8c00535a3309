"""What may be said in a request besides its prompt and values."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from typing import Any, Literal, TypedDict

from orchestrator_client.asking.encoding import encode
from orchestrator_client.errors import InvalidRequest
from orchestrator_client.values import JsonObject, NotJson

Approvers = Sequence[str | Mapping[str, str]]
"""Each is `"role:finance"` or `"user:ann"`."""


class RequestFields(TypedDict, total=False):
    editable: Sequence[str]
    requested_by: str | None
    visible_to: Sequence[str] | None
    calendar: Mapping[str, Any] | None
    replaces: str | None
    # The config of a human gate.
    approvers: Approvers | None
    mode: Literal["any", "all", "majority"] | None
    min_approvals: int | str | None
    stages: Sequence[Mapping[str, Any]] | None
    fallback_approvers: Approvers
    reminders: Sequence[Mapping[str, Any]]
    deadline_seconds: float | str | timedelta | None
    on_timeout: Literal["auto_approve", "auto_reject", "escalate"]
    show: Sequence[str | Mapping[str, Any]]
    form: Mapping[str, Any] | None
    rejection_form: Mapping[str, Any] | None
    exclude: Sequence[str]
    allow_self_approval: bool
    allow_delegation: bool
    allow_bulk: bool | None
    allow_waive: bool | None
    distinct_approvers: bool
    human_only: bool | None
    allowed_outcomes: Sequence[str] | None
    rejection_outcomes: Sequence[str] | None
    gate_id: str | None
    subject_type: str | None
    subject_binding: Mapping[str, Any] | None


def as_json(prompt: str | None, workflow: str | None, fields: Mapping[str, Any]) -> JsonObject:
    """Refuses what no server would take. A field that is not known here may be one of a newer server."""
    if workflow is None and not isinstance(prompt, str):
        raise InvalidRequest("Give the prompt as text, or name a saved policy with workflow=")
    if workflow is not None and (extra := ["prompt"] if prompt else sorted(fields.keys() - {"requested_by"})):
        raise InvalidRequest(f"The workflow '{workflow}' has its own prompt and policy; leave out {', '.join(extra)}")
    for name, value in fields.items():
        if name not in RequestFields.__annotations__ and (hint := did_you_mean(name, RequestFields.__annotations__)):
            raise InvalidRequest(f"A request has no field '{name}'{hint}")
        if name in ("editable", "approvers", "fallback_approvers", "exclude", "visible_to") and isinstance(value, str):
            raise InvalidRequest(f"{name} takes a list; write [{value!r}]")
    try:
        return dict(encode(fields))
    except NotJson as fault:
        raise InvalidRequest(str(fault)) from None


def did_you_mean(name: str, known: Mapping[str, object]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""
