"""Slack, through an app: direct messages, and its Web API."""

import asyncio
import re

from orchestrator.alerts import outgoing_http
from orchestrator.alerts.channels import slack_blocks, slack_webhook
from orchestrator.alerts.failures import DeliveryError, MessageRefused, SetupRefused
from orchestrator.alerts.settings import AlertSettings
from orchestrator.alerts.wording import Alert, Links
from orchestrator.core.users import User
from orchestrator_client import limits, values
from orchestrator_client.values import Json, JsonObject

_ALIAS = re.compile(r"([UW][A-Z0-9]+)@slack", re.IGNORECASE | re.ASCII)
# An error that is not listed here may be temporary, or be fixed by an operator, so the message is tried again.
_GONE_ERRORS = ("message_not_found", "cant_update_message", "edit_window_closed", "is_inactive")
_MESSAGE_ERRORS = (
    *("channel_not_found", "user_not_found", "user_disabled", "cannot_dm_bot", "is_archived"),
    *("invalid_blocks", "invalid_blocks_format", "invalid_arguments", "msg_too_long", "msg_blocks_too_long"),
)
_SETUP_ERRORS = ("not_authed", "invalid_auth", "token_revoked", "token_expired", "account_inactive", "missing_scope")


class MessageGone(MessageRefused):
    """It was deleted, or can no longer be changed."""


def members_of(user: User) -> list[str]:
    return [found[1].upper() for alias in user.aliases if (found := _ALIAS.fullmatch(alias))]


def member_of(user: User) -> str | None:
    return next(iter(members_of(user)), None)


def compose(member: str, alert: Alert, links: Links) -> JsonObject:
    return {"channel": member, **slack_blocks.message(alert, links.run)}


def send(settings: AlertSettings, message_id: str, message: JsonObject) -> None:
    post(settings, message)


def post(settings: AlertSettings, message: JsonObject) -> tuple[str, str]:
    """Returns the conversation and the timestamp, by which the message is updated."""
    answer = asyncio.run(call(settings, "chat.postMessage", **message, mrkdwn=False, **slack_webhook.NO_PREVIEWS))
    return answer["channel"], answer["ts"]


def update(settings: AlertSettings, conversation: str, timestamp: str, message: JsonObject) -> None:
    asyncio.run(call(settings, "chat.update", channel=conversation, ts=timestamp, parse="none", **message))


async def reply_privately(response_url: str, text: str) -> None:
    """Replies to a button press with a message that only the member who pressed it sees."""
    message = {"text": slack_webhook.cut(slack_webhook.escape(text), 300), "blocks": [slack_blocks.paragraph(text)]}
    private = {"response_type": "ephemeral", "replace_original": False}
    await outgoing_http.deliver("Slack", response_url, json=message | private, refusals=())


async def call(settings: AlertSettings, method: str, **arguments: Json) -> JsonObject:
    assert settings.slack_bot_token
    answer = await outgoing_http.deliver(
        "Slack",
        f"{settings.slack_api_url.get_secret_value().rstrip('/')}/{method}",
        headers={
            "Authorization": f"Bearer {settings.slack_bot_token.get_secret_value()}",
            "Content-Type": "application/json; charset=utf-8",
        },
        content=values.dumps(arguments),
        refusals=(413,),
        read_at_most=limits.MIB,  # The answer repeats the message.
    )
    try:
        result: JsonObject = values.loads(answer.text)
        if result["ok"]:
            return result
        error = str(result["error"])[:100]
    except (ValueError, TypeError, KeyError):
        raise DeliveryError(f"The answer to {method} was not Slack's; check ORCHESTRATOR_SLACK_API_URL") from None
    cause = f"Slack refused {method}: {error}"
    if error in _GONE_ERRORS:
        raise MessageGone(cause)
    if error in _MESSAGE_ERRORS:
        raise MessageRefused(cause + ("; check the user's @slack alias" if error.endswith("_not_found") else ""))
    if error in _SETUP_ERRORS:
        raise SetupRefused(f"{cause}; check ORCHESTRATOR_SLACK_BOT_TOKEN and the app's scopes")
    raise DeliveryError(cause, answer.retry_after)
