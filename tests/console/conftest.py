import re
import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
import uvicorn
from fastapi.testclient import TestClient

from orchestrator.beat import alerts
from orchestrator.cli.processes import serving
from support.engines import Bench
from support.outside import openid
from support.outside.services import HttpService, set_channels
from support.outside.slack import Slack
from support.surfaces.pages import SIGNING_KEY, Site
from support.waiting import PATIENCE, wait_until


@pytest.fixture
def bench(database):
    return Bench(database, signing_key=SIGNING_KEY)


@pytest.fixture
def site(bench):
    return Site(bench)


@pytest.fixture
def admin(site):
    return site.visitor("admin")


URL = "https://approvals.example.com"


class Company(Bench):
    """An engine and its console, with Resend and Slack on loopback."""

    def __init__(self, database, monkeypatch, resend, slack):
        super().__init__(database, alerting=True, public_url=URL, signing_key="k" * 32)
        self.resend, self.slack, self._monkeypatch = resend, slack, monkeypatch
        email = {"RESEND_API_URL": resend.url, "RESEND_API_KEY": "re_1", "ALERT_EMAIL": "ops@example.com"}
        set_channels(monkeypatch, **email, **slack.env)
        self.restart()

    def restart(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)
        self.app = serving.application(self.engine, dev=False)
        self.http = self.slack.http = self.client()

    def client(self):
        return TestClient(self.app, base_url=URL, follow_redirects=False)

    @contextmanager
    def listening(self):
        """On a real port, for browsers and for answers that come before their work is done."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = self.engine.settings.public_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = uvicorn.Server(
                uvicorn.Config(self._serve, interface="asgi3", lifespan="off", log_config=None, access_log=False)
            )
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            wait_until(lambda: server.started)
            try:
                with httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False) as self.slack.http:
                    yield url
            finally:
                server.should_exit = True
                thread.join(PATIENCE)

    async def _serve(self, scope, receive, send):
        await self.app(scope, receive, send)

    def person(self, name, *roles):
        """Their email is NAME@example.com, and their member id in Slack is U and the name in capitals."""
        return self.user(name, *roles, email=f"{name}@example.com", aliases=(f"U{name.upper()}@slack",))

    def deliver(self, after=0):
        self.advance(after)
        alerts.deliver(self.engine, wait_seconds=PATIENCE)

    def ask(self, document, input=None, **options):
        run = self.start(document, input, **options)
        self.deliver()
        return run

    def mails(self, name):
        return [each.json() for each in self.resend.requests if each.json()["to"] == [f"{name}@example.com"]]

    def link(self, name):
        """In their latest email, if it has one."""
        found = re.search(r"^Approve or reject: (\S+)$", self.mails(name)[-1]["text"], re.MULTILINE)
        return found and found[1]

    def votes(self, run):
        return [(each.actor, each.data["operation"]) for each in self.events(run, "gate_voted")]


@contextmanager
def _company(database, monkeypatch):
    with ExitStack() as stack:
        yield Company(database, monkeypatch, stack.enter_context(HttpService()), stack.enter_context(Slack()))


@pytest.fixture
def company(databases, monkeypatch):
    with _company(databases.emptied("sqlite"), monkeypatch) as company:
        yield company


@pytest.fixture
def on_each_database(database, monkeypatch):
    with _company(database, monkeypatch) as company:
        yield company


@pytest.fixture(scope="module")
def running_provider():
    with openid.running() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.changes.clear()
    return running_provider
