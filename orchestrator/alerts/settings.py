"""Which channels are set, read from the environment and checked at start-up."""

import base64
import functools
import logging
import re
from email.utils import parseaddr
from typing import Annotated, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, SecretStr, model_validator

from orchestrator.alerts import addresses
from orchestrator.settings import Environment
from orchestrator_client.durations import PositiveSeconds

log = logging.getLogger(__name__)

# The least that the Standard Webhooks specification allows.
_SHORTEST_WEBHOOK_KEY_BYTES = 24


def _url(*schemes: str) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        text = secret.get_secret_value().strip()
        try:
            url = urlsplit(text)
            sound = url.scheme in schemes and url.hostname and url.port != 0 and text.isprintable() and " " not in text
        except ValueError:
            sound = False
        if not sound:
            raise ValueError(
                f"must be a URL that starts with {' or '.join(f'{each}://' for each in schemes)} and a host, "
                "with any special characters in a password percent-encoded"
            )
        return SecretStr(text)

    return AfterValidator(check)


def _smtp_options(secret: SecretStr) -> SecretStr:
    url = urlsplit(secret.get_secret_value())
    if url.query and (url.scheme, url.query) != ("smtp", "tls=off"):
        raise ValueError("takes one option, ?tls=off, and only with smtp://")
    return secret


def _api_key(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be the key alone, with no spaces or special characters")
    return SecretStr(text)


def _bot_token(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value().startswith("xoxb-"):
        raise ValueError("must be the app's Bot User OAuth Token, which starts with xoxb-")
    return secret


def _webhook_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    encoded = text.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key or not text.startswith("whsec_"):
        raise ValueError('must be whsec_ and base64. Make one with: echo "whsec_$(openssl rand -base64 32)"')
    if len(key) < _SHORTEST_WEBHOOK_KEY_BYTES:
        _warn_of_short_key(len(key))
    return SecretStr(text)


@functools.cache  # Settings are read before every delivery, and one warning for each process is enough.
def _warn_of_short_key(size: int) -> None:
    log.warning(
        "ORCHESTRATOR_WEBHOOK_SECRET holds only %d bytes, and should hold at least %d so that it cannot be guessed. "
        'Make one with: echo "whsec_$(openssl rand -base64 32)"',
        size,
        _SHORTEST_WEBHOOK_KEY_BYTES,
    )


def _addresses(text: str) -> str:
    return ", ".join(addresses.parse(text))


def _one_address(text: str) -> str:
    first, *others = addresses.parse(text)
    if others:
        raise ValueError("must be one address")
    return first


def _time_zone(text: str) -> str:
    try:
        return ZoneInfo(text.strip()).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must be a time zone such as Europe/Berlin") from None


_Key = Annotated[SecretStr, AfterValidator(_api_key)]
_HttpUrl = Annotated[SecretStr, _url("https", "http")]


class AlertSettings(Environment):
    slack_webhook_url: _HttpUrl | None = Field(None, validation_alias="SLACK_WEBHOOK_URL")
    # With our prefix, since SLACK_BOT_TOKEN may be there for the user's own tools, and belong to another app.
    slack_bot_token: Annotated[_Key, AfterValidator(_bot_token)] | None = None
    slack_signing_secret: _Key | None = None
    slack_api_url: _HttpUrl = SecretStr("https://slack.com/api")
    resend_api_key: _Key | None = Field(None, validation_alias="RESEND_API_KEY")
    resend_api_url: _HttpUrl = Field(SecretStr("https://api.resend.com"), validation_alias="RESEND_API_URL")
    alert_email: Annotated[str, AfterValidator(_addresses)] | None = Field(None, validation_alias="ALERT_EMAIL")
    email_from: Annotated[str, AfterValidator(_one_address)] | None = None
    smtp_url: Annotated[SecretStr, _url("smtp", "smtps"), AfterValidator(_smtp_options)] | None = None
    email_link_seconds: PositiveSeconds = 7 * 86_400
    require_sign_in: bool = False
    # For the times in an alert to a shared channel, or to a user whose browser has not told us their zone.
    time_zone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    webhook_url: _HttpUrl | None = None
    webhook_secret: Annotated[SecretStr, AfterValidator(_webhook_secret)] | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.webhook_url and not self.webhook_secret:
            raise ValueError(
                "ORCHESTRATOR_WEBHOOK_URL needs ORCHESTRATOR_WEBHOOK_SECRET, to sign with. "
                'Make one with: echo "whsec_$(openssl rand -base64 32)"'
            )
        if bool(self.slack_bot_token) != bool(self.slack_signing_secret):
            raise ValueError(
                "Slack's buttons need both ORCHESTRATOR_SLACK_BOT_TOKEN and ORCHESTRATOR_SLACK_SIGNING_SECRET"
            )
        # RESEND_API_KEY alone is not an error: it may be there for the user's own tools.
        if self.smtp_url and not self.sender:
            raise ValueError("ORCHESTRATOR_SMTP_URL needs a sender. Set ORCHESTRATOR_EMAIL_FROM or ALERT_EMAIL.")
        return self

    @property
    def shared_addresses(self) -> list[str]:
        return addresses.parse(self.alert_email) if self.alert_email else []

    def is_shared(self, address: str) -> bool:
        return address.casefold() in (parseaddr(each)[1].casefold() for each in self.shared_addresses)

    @property
    def sender(self) -> str:
        return self.email_from or next(iter(self.shared_addresses), "")

    @property
    def sends_email(self) -> bool:
        return bool((self.smtp_url or self.resend_api_key) and (self.email_from or self.alert_email))

    @property
    def any_channel(self) -> bool:
        return bool(self.slack_webhook_url or self.slack_bot_token or self.webhook_url or self.sends_email)
