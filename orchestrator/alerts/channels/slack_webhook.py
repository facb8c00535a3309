"""Slack, through an incoming webhook."""

import re

from orchestrator.alerts import outgoing_http
from orchestrator.alerts.settings import AlertSettings
from orchestrator.alerts.wording import Alert
from orchestrator_client.values import JsonObject

# Slack cuts a message's text here. It advises a tenth of that, which our own alerts keep to.
TEXT_CHARACTERS = 40_000
ADVISED_CHARACTERS = 4_000
# Slack would otherwise fetch a URL from a requester's text, and show its preview as part of our message.
NO_PREVIEWS = {"unfurl_links": False, "unfurl_media": False}


def escape(text: str) -> str:
    """Without `<` and `>` there can be no mention, and no link that hides its address."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def cut(markup: str, length: int) -> str:
    return markup if len(markup) <= length else re.sub(r"&\w{0,3}\Z", "", markup[: length - 1]) + "…"


def message(markup: str) -> JsonObject:
    return {"text": cut(markup, TEXT_CHARACTERS)}


def compose(alert: Alert, link: str) -> JsonObject:
    """Each part has its share of the room, so that no long value crowds out the terms or the link."""
    headline = cut(escape(alert.run_headline or alert.headline), 1_500)
    news, terms = ([cut(escape(line), 300) for line in lines] for lines in (alert.news, alert.terms))
    ending = [*terms, f"<{escape(link)}|{alert.link_text}>"]
    room = ADVISED_CHARACTERS - len("\n".join([headline, *news, "", *ending]))
    share = max(100, room // (len(alert.context) or 1) - 1)
    context = cut("\n".join(cut(escape(line), share) for line in alert.context), max(room, 1))
    return message("\n".join(filter(None, [headline, *news, context, *ending])))


def send(settings: AlertSettings, message_id: str, message: JsonObject) -> None:
    assert settings.slack_webhook_url
    outgoing_http.post(
        "Slack", settings.slack_webhook_url.get_secret_value(), json=message | NO_PREVIEWS, refusals=(400, 413)
    )
