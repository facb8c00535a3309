"""The table of channels: when each is on, whom it reaches, and how."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.alerts.channels import email, slack_app, slack_webhook, webhook
from orchestrator.alerts.settings import AlertSettings
from orchestrator.alerts.wording import Alert, Links
from orchestrator.core.users import User
from orchestrator_client.values import JsonObject


@dataclass(frozen=True)
class Channel:
    is_set: Callable[[AlertSettings], bool]
    # Takes a message and its id, which is the same whenever that message is repeated. Raises DeliveryError.
    send: Callable[[AlertSettings, str, JsonObject], None]
    # Builds the message that a user reads at an address. None for a channel that only programs read.
    compose: Callable[[str, Alert, Links], JsonObject] | None = None
    shared_addresses: Callable[[AlertSettings], list[str]] = lambda settings: []
    address_of: Callable[[User], str | None] = lambda user: None
    # Builds the message that a program reads, from a run's id and an event. Gives None to skip the event.
    record: Callable[[str, JsonObject], JsonObject | None] = lambda run_id, event: None


# The names are stored in the outbox.
SLACK_APP = "slack_app"
CHANNELS = {
    "slack": Channel(
        is_set=lambda settings: bool(settings.slack_webhook_url),
        send=slack_webhook.send,
        compose=lambda address, alert, links: slack_webhook.compose(alert, links.run),
        shared_addresses=lambda settings: ["the webhook's channel"],
    ),
    SLACK_APP: Channel(
        is_set=lambda settings: bool(settings.slack_bot_token),
        send=slack_app.send,
        compose=slack_app.compose,
        address_of=slack_app.member_of,
    ),
    "email": Channel(
        is_set=lambda settings: settings.sends_email,
        send=email.send,
        compose=email.compose,
        shared_addresses=lambda settings: settings.shared_addresses,
        address_of=lambda user: user.email,
    ),
    "webhook": Channel(is_set=lambda settings: bool(settings.webhook_url), send=webhook.send, record=webhook.record),
}
