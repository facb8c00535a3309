"""Email by SMTP."""

import email.policy
import email.utils
import hashlib
import re
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from urllib.parse import SplitResult, unquote, urlsplit

from orchestrator.alerts import addresses
from orchestrator.alerts.failures import DeliveryError, MessageRefused, SetupRefused
from orchestrator.alerts.settings import AlertSettings
from orchestrator_client.loopback import LOOPBACK
from orchestrator_client.values import JsonObject

REPLY_SECONDS = 15.0
# "Authentication required", which a server may answer to any command.
_SIGN_IN_FIRST = 530
# Enhanced status codes (RFC 3463) for a recipient's address that is unknown, malformed or has moved.
_BAD_RECIPIENT = re.compile(r"5\.1\.(?:[1-46]|10)\b")
# Servers often refuse the sender or the relaying only once they are given a recipient or the content. The codes mean
# security or policy, a bad sender's address, and congestion. The words are for servers that send no such code.
_BAD_SETUP = re.compile(r"5\.7\.\d|5\.1\.[78]\b|5\.4\.5\b|relay|sender|sendas|not verified|authenticat", re.IGNORECASE)
# Not every server accepts 8-bit content.
_POLICY = email.policy.SMTP.clone(cte_type="7bit")


def send(settings: AlertSettings, message_id: str, message: JsonObject) -> None:
    assert settings.smtp_url
    url = urlsplit(settings.smtp_url.get_secret_value())
    try:
        mail = _mail(settings.sender, message_id, message)
    except ValueError as error:
        raise MessageRefused(str(error)) from None
    try:
        with closing(_connect(url)) as server:
            _sign_in(server, url)
            refused = _send(server, mail)
    except smtplib.SMTPRecipientsRefused as error:
        refused = error.recipients
    except smtplib.SMTPResponseException as error:
        if_permanent = MessageRefused if isinstance(error, smtplib.SMTPDataError) else SetupRefused
        raise _refusal(error.smtp_code, error.smtp_error, if_permanent) from None
    except OSError as error:
        raise DeliveryError(f"The SMTP server could not be used: {type(error).__name__}: {error}") from None
    if refused:
        code, text = max(refused.values())
        raise _refusal(code, text, MessageRefused, f" for {', '.join(refused)}")


def _mail(sender: str, message_id: str, message: JsonObject) -> EmailMessage:
    mail = EmailMessage(_POLICY)
    mail["From"] = sender
    mail["To"] = ", ".join(address for each in message["to"] for address in addresses.parse(each))
    mail["Subject"] = message["subject"]
    mail["Date"] = email.utils.formatdate(usegmt=True)
    # The same in every attempt, so that a mailbox can drop a repeat.
    mail["Message-ID"] = f"<{hashlib.sha256(message_id.encode()).hexdigest()[:32]}@{mail['From'].addresses[0].domain}>"
    mail["Auto-Submitted"] = "auto-generated"
    if "reply_to" in message:
        mail["Reply-To"] = message["reply_to"]
    mail.set_content(message["text"])
    if "html" in message:
        mail.add_alternative(message["html"], subtype="html")
    return mail


def _connect(url: SplitResult) -> smtplib.SMTP:
    host, port = url.hostname or "", url.port or 0
    if url.scheme == "smtps":
        return smtplib.SMTP_SSL(host, port, timeout=REPLY_SECONDS, context=ssl.create_default_context())
    return smtplib.SMTP(host, port, timeout=REPLY_SECONDS)


def _sign_in(server: smtplib.SMTP, url: SplitResult) -> None:
    server.ehlo_or_helo_if_needed()
    if url.scheme == "smtp" and url.query != "tls=off":
        if server.has_extn("starttls"):
            server.starttls(context=ssl.create_default_context())
        elif url.username and url.hostname not in LOOPBACK:
            raise SetupRefused(
                "The SMTP server offers no STARTTLS, so the password was not sent. "
                "Use smtps://, or add ?tls=off to ORCHESTRATOR_SMTP_URL to send it in the clear."
            )
    if url.username:
        try:
            server.login(unquote(url.username), unquote(url.password or ""))
        except UnicodeError:
            raise SetupRefused("The user and password in ORCHESTRATOR_SMTP_URL must be ASCII") from None


def _send(server: smtplib.SMTP, mail: EmailMessage) -> dict[str, tuple[int, bytes]]:
    try:
        refused = server.send_message(mail)
    except smtplib.SMTPNotSupportedError:
        raise MessageRefused("The SMTP server takes only ASCII addresses") from None
    # The mail is accepted, so a failed QUIT must not cause it to be sent again.
    with suppress(OSError):
        server.quit()
    return refused


def _refusal(code: int, text: bytes | str, if_permanent: type[DeliveryError], whom: str = "") -> DeliveryError:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    kind = DeliveryError if code < 500 else SetupRefused if _blames_setup(code, words) else if_permanent
    return kind(f"The SMTP server answered {code}{whom}: {words[:300]}")


def _blames_setup(code: int, reply: str) -> bool:
    without_addresses = " ".join(word for word in reply.split() if "@" not in word)
    return code == _SIGN_IN_FIRST or bool(_BAD_SETUP.search(without_addresses) and not _BAD_RECIPIENT.match(reply))
