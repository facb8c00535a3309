"""Email, by whichever of SMTP and Resend is set."""

from functools import cache

import jinja2

from orchestrator.alerts.channels import resend, smtp
from orchestrator.alerts.settings import AlertSettings
from orchestrator.alerts.wording import Alert, Links
from orchestrator.display import markdown
from orchestrator_client.values import JsonObject

SUBJECT_CHARACTERS = 250
_PERSONAL = "Whoever has this link can decide in your name, so do not forward this email."


def message(to: list[str], subject: str, text: str) -> JsonObject:
    line = " ".join("".join(each if each.isprintable() else " " for each in subject[:2_000]).split())
    # A mail library would decode `=?utf-8?q?=0A?=` into a line break, which could add a header.
    line = line.replace("=?", "= ?")
    return {"to": to, "subject": line[:SUBJECT_CHARACTERS], "text": text}


def compose(address: str, alert: Alert, links: Links) -> JsonObject:
    # Indented, so that a line of the prompt cannot be mistaken for one of ours.
    headline = "\n    ".join(alert.headline.splitlines())
    decide = [f"Approve or reject: {links.decision}", _PERSONAL] if links.decision else []
    paragraphs = [[headline], alert.news, alert.context, alert.terms, decide, [f"{alert.link_text}: {links.run}"]]
    text = "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
    html = _template().render(alert=alert, links=links, personal=_PERSONAL, markdown=markdown.as_html)
    # A reply quotes the decision link, so it goes to the recipient rather than to a shared sender mailbox.
    replies = {"reply_to": address} if links.decision else {}
    return message([address], alert.subject, text) | {"html": html, "confidential": alert.confidential, **replies}


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("orchestrator.alerts")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("email.html")


def send(settings: AlertSettings, message_id: str, message: JsonObject) -> None:
    (smtp if settings.smtp_url else resend).send(settings, message_id, message)
