"""A webhook, signed as the Standard Webhooks specification says."""

from datetime import UTC, datetime

from standardwebhooks import Webhook

from orchestrator.alerts import outgoing_http
from orchestrator.alerts.settings import AlertSettings
from orchestrator_client import values
from orchestrator_client.values import JsonObject

_GATE_KINDS = ("gate_opened", "gate_reminded", "gate_escalated", "gate_resolved")
KINDS = (*_GATE_KINDS, "run_succeeded", "run_failed", "run_cancelled")


def record(run_id: str, event: JsonObject) -> JsonObject | None:
    if event["kind"] not in KINDS:
        return None
    return {"type": event["kind"], "timestamp": event["at"], "data": event | {"run_id": run_id}}


def send(settings: AlertSettings, message_id: str, message: JsonObject) -> None:
    assert settings.webhook_url and settings.webhook_secret
    body = values.dumps(message)
    # Each attempt is signed anew, since receivers refuse an old timestamp.
    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(settings.webhook_secret.get_secret_value()).sign(message_id, now, body),
    }
    outgoing_http.post(
        "The webhook", settings.webhook_url.get_secret_value(), headers=headers, content=body, refusals=(410, 413)
    )
