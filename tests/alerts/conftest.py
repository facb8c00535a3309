import base64
from contextlib import ExitStack

import pytest

from orchestrator.alerts.delivery import failed_alerts
from orchestrator.beat import alerts
from support.engines import Bench
from support.outside.services import HttpService, set_channels
from support.waiting import PATIENCE

SHARED = "ops@example.com"


class Office(Bench):
    """An engine with Slack, Resend and a webhook on loopback."""

    secret = "whsec_" + base64.b64encode(b"k" * 32).decode()

    def __init__(self, database, slack, resend, webhook):
        super().__init__(database, alerting=True, public_url="https://approvals.example.com/")
        self.slack, self.resend, self.webhook = slack, resend, webhook

    def person(self, name, *roles):
        return self.user(name, *roles, email=f"{name}@example.com")

    def deliver(self, after=0):
        self.advance(after)
        return alerts.deliver(self.engine, wait_seconds=PATIENCE)

    def posts(self):
        return [each.json()["text"] for each in self.slack.requests]

    def mails(self, name):
        return [each.json() for each in self.resend.requests if each.json()["to"] == [f"{name}@example.com"]]

    def mailed(self):
        """Who has had mail since the last call."""
        names = sorted(each.json()["to"][0].partition("@")[0] for each in self.resend.requests)
        self.resend.requests.clear()
        return names

    def hooks(self):
        return [each.json()["type"] for each in self.webhook.requests]

    def failed(self, **page):
        return failed_alerts.failed_alerts(self.engine, self.admin, **page)


@pytest.fixture
def office(database, monkeypatch):
    with ExitStack() as stack:
        office = Office(database, *(stack.enter_context(HttpService()) for _ in range(3)))
        set_channels(
            monkeypatch,
            SLACK_WEBHOOK_URL=f"{office.slack.url}/T0KEN",
            RESEND_API_URL=office.resend.url,
            RESEND_API_KEY="re_1",
            ALERT_EMAIL=SHARED,
            ORCHESTRATOR_WEBHOOK_URL=office.webhook.url,
            ORCHESTRATOR_WEBHOOK_SECRET=office.secret,
        )
        yield office
