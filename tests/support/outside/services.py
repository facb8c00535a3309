"""Loopback stand-ins for outside services. Each is a context manager, and takes a port of its own."""

import asyncio
import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.smtp import SMTP, AuthResult

from support.waiting import PATIENCE, wait_until


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    """By name in lower case."""
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    body: object = "ok"
    """Text, bytes, or anything else to send as JSON."""
    headers: dict = field(default_factory=dict)


class HttpService:
    """Records requests. It answers from the list `replies` and then with `default`: a Reply, or a function of the
    request that gives one."""

    def __init__(self, default=None):
        self.requests = []
        self.replies = []
        self.default = default or Reply()
        self._released = threading.Event()
        self._released.set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._released.set()
        self._server.shutdown()
        self._server.server_close()

    def matching(self, *words):
        return [each for each in self.requests if all(word in each.text for word in words)]

    def wait(self, *words):
        """The first request whose body holds all the words."""
        return wait_until(lambda: self.matching(*words), f"a request with {words}")[0]

    @contextmanager
    def hanging(self):
        """Requests are recorded, but not answered until the block ends."""
        self._released.clear()
        try:
            yield
        finally:
            self._released.set()

    def answer(self, request):
        reply = self.replies.pop(0) if self.replies else self.default
        self.requests.append(request)
        self._released.wait(PATIENCE)
        return reply(request) if callable(reply) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.service.answer(Request(self.command, self.path, headers, body))
        is_json = not isinstance(reply.body, str | bytes)
        content = json.dumps(reply.body) if is_json else reply.body
        content = content.encode() if isinstance(content, str) else content
        sent = {"Content-Type": "application/json" if is_json else "text/plain", "Content-Length": len(content)}
        # The client may have given up.
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in (sent | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass


@dataclass
class Mail:
    sender: str
    recipients: list
    message: email.message.EmailMessage

    @property
    def text(self):
        return self.message.get_body(["plain"]).get_content().replace("\r\n", "\n")

    @property
    def html(self):
        return self.message.get_body(["html"]).get_content()


class SmtpService:
    """A real SMTP server. It answers a message from the list `replies`, such as "451 Later", and then accepts.

    With `login`, a (user, password), it demands them. With `tls`, a server's SSL context, it demands STARTTLS,
    or speaks TLS from the start if `implicit_tls`.
    """

    def __init__(self, login=None, tls=None, implicit_tls=False):
        self.mails = []
        self.replies = []
        self.unknown_recipients = set()
        self._login = login
        self._starttls, self._ssl = (None, tls) if implicit_tls else (tls, None)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self.url = f"{'smtps' if implicit_tls else 'smtp'}://{self.address}"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join(PATIENCE)

    def to(self, address):
        return [each for each in self.mails if address in each.recipients]

    def wait(self, address):
        return wait_until(lambda: self.to(address), f"a mail to {address}")[0]

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self._login and not session.authenticated:
            return "530 Sign in first"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown_recipients:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.replies:
            return self.replies.pop(0)
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, message))
        return "250 OK"

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self):
        server = await self._loop.create_server(self._session, sock=self._socket, ssl=self._ssl)
        await self._stopped.wait()
        server.close()

    def _session(self):
        return SMTP(
            self,
            hostname="localhost",
            tls_context=self._starttls,
            require_starttls=bool(self._starttls),
            auth_require_tls=False,
            authenticator=self._authenticate,
        )

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login.decode(), given.password.decode()) == self._login, handled=False)


@contextmanager
def closed_port():
    """A loopback address that is ours and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


CHANNEL_VARIABLES = (
    "SLACK_WEBHOOK_URL",
    "ORCHESTRATOR_SLACK_BOT_TOKEN",
    "ORCHESTRATOR_SLACK_SIGNING_SECRET",
    "ORCHESTRATOR_SLACK_API_URL",
    "RESEND_API_KEY",
    "RESEND_API_URL",
    "ALERT_EMAIL",
    "ORCHESTRATOR_EMAIL_FROM",
    "ORCHESTRATOR_SMTP_URL",
    "ORCHESTRATOR_WEBHOOK_URL",
    "ORCHESTRATOR_WEBHOOK_SECRET",
)


def set_channels(monkeypatch, **variables):
    """Sets these channels' variables and unsets the rest, so that no test reaches a developer's own channels."""
    for name in CHANNEL_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
