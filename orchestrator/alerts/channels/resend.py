"""Email through Resend's API."""

from orchestrator.alerts import outgoing_http
from orchestrator.alerts.failures import MessageRefused, SetupRefused
from orchestrator.alerts.settings import AlertSettings
from orchestrator_client.values import JsonObject

_FIELDS = ("to", "reply_to", "subject", "text", "html")
# Resend reports these with the same statuses as a bad message, so only the text tells them apart.
_SETUP_ERRORS = ("API key is invalid", "invalid_from_address", "Invalid `from` field")


def send(settings: AlertSettings, message_id: str, message: JsonObject) -> None:
    try:
        _post(settings, message_id, message)
    except MessageRefused as error:
        if any(cause in str(error) for cause in _SETUP_ERRORS):
            raise SetupRefused(str(error)) from None
        raise


def _post(settings: AlertSettings, message_id: str, message: JsonObject) -> None:
    assert settings.resend_api_key
    outgoing_http.post(
        "Resend",
        f"{settings.resend_api_url.get_secret_value().rstrip('/')}/emails",
        headers={
            "Authorization": f"Bearer {settings.resend_api_key.get_secret_value()}",
            # Resend remembers a key for 24 hours, and sends one email for it.
            "Idempotency-Key": message_id,
        },
        json={"from": _sender(settings, message), **{key: message[key] for key in _FIELDS if key in message}},
        refusals=(400, 413, 422),
        # 409 means that an earlier request with this key is still in progress.
        busy=(409,),
    )


def _sender(settings: AlertSettings, message: JsonObject) -> str:
    """Mail about a hidden workflow is not sent from the shared mailbox, since a reply would quote it there.

    Resend sends from any name in a verified domain. An SMTP server may not, so there the sender is left alone.
    """
    if message.get("confidential") and not settings.email_from:
        return f"no-reply@{settings.sender.rpartition('@')[2].rstrip('>')}"
    return settings.sender
