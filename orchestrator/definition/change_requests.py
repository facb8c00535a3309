"""The one-gate workflow that asks a second person to approve an administrative change."""

from orchestrator.definition import requests
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator_client.values import Json, JsonObject

# How its id begins. Any other request has a hash straight after `request:`, so none can pass for a change.
PREFIX = "request:change:"
NAME = "Administrative change"


def is_change(workflow_id: str) -> bool:
    return workflow_id.startswith(PREFIX)


def document(approvers: list[str], shown: JsonObject) -> JsonObject:
    """One human other than the author must sign, in person. Nothing can be edited, and silence decides nothing."""
    show: list[Json] = [key for key in shown if key not in ("before", "after")]
    if "before" in shown:
        show.append({"key": "after", "label": "The change", "as": "diff", "before": "before"})
    elif isinstance(shown.get("after"), str):
        show.append({"key": "after", "label": "The change", "as": "code"})
    policy = {"allow_self_approval": False, "allow_delegation": False, "allow_waive": False, "allow_bulk": False}
    fields = {"prompt": NAME, "values": shown, "show": show, "approvers": approvers, "visible_to": ["admin"]}
    written = requests.document(ApprovalRequest.parse(fields | policy))
    if isinstance(shown.get("before"), str):  # A whole earlier document would bury the diff.
        written["nodes"][0]["config"]["show"].remove("before")
    return written | {"name": NAME}
