"""The `slack_message` tool."""

from orchestrator.alerts.channels import slack_webhook
from orchestrator.alerts.failures import DeliveryError
from orchestrator.alerts.settings import AlertSettings
from orchestrator.tools.registry import tool
from orchestrator.tools.step import Step, StepError
from orchestrator_client import values
from orchestrator_client.language import templates
from orchestrator_client.values import Json, JsonObject


@tool
def slack_message(step: Step, text: Json) -> JsonObject:
    settings = AlertSettings.load()
    if settings.slack_webhook_url:
        # The workflow's author may write mentions and links. Inserted values stay text.
        markup = values.as_text(templates.fill(step.config.template["text"], step.inserts, slack_webhook.escape))
        try:
            slack_webhook.send(settings, step.request_key, slack_webhook.message(markup))
        except DeliveryError as error:
            raise StepError(str(error), error.permanent, error.retry_after) from None
    return {"notification": {"sent": bool(settings.slack_webhook_url), "text": values.as_text(text)}}
