"""The `send_email` tool."""

from orchestrator.alerts import addresses
from orchestrator.alerts.channels import email
from orchestrator.alerts.failures import DeliveryError
from orchestrator.alerts.settings import AlertSettings
from orchestrator.tools.registry import tool
from orchestrator.tools.step import Step, StepError
from orchestrator_client import values
from orchestrator_client.errors import PermanentError
from orchestrator_client.values import Json, JsonObject

# Resend's limit, applied to SMTP too so that a workflow behaves the same on both.
MOST_RECIPIENTS = 50


@tool
def send_email(step: Step, to: str | list[str], subject: Json, text: Json) -> JsonObject:
    try:
        recipients = [each for part in ([to] if isinstance(to, str) else to) for each in addresses.parse(part)]
    except ValueError as error:
        raise PermanentError(f"to: {error}") from None
    if not 1 <= len(recipients) <= MOST_RECIPIENTS:
        raise PermanentError(f"to: give from 1 to {MOST_RECIPIENTS} addresses, not {len(recipients)}")
    settings = AlertSettings.load()
    if settings.sends_email:
        message = email.message(recipients, values.as_text(subject), values.as_text(text))
        try:
            email.send(settings, step.request_key, message)
        except DeliveryError as error:
            raise StepError(str(error), error.permanent, error.retry_after) from None
    return {"notification": {"sent": settings.sends_email}}
