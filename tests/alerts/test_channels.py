import base64
import datetime
import email.utils
import ipaddress
import logging
import ssl
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from standardwebhooks import Webhook

from orchestrator.alerts import outgoing_http
from orchestrator.alerts.channels import email as mail
from orchestrator.alerts.channels import slack_webhook, webhook
from orchestrator.alerts.failures import DeliveryError, MessageRefused, SetupRefused
from orchestrator.alerts.settings import AlertSettings
from orchestrator.errors import SetupError
from support.outside.services import HttpService, Reply, SmtpService, closed_port, set_channels

SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()
HELLO = mail.message(["ann@example.com"], "Héllo — you", "Zoë\n.\nBye")


@pytest.fixture
def settings(monkeypatch):
    def settings(**variables):
        set_channels(monkeypatch, **variables)
        return AlertSettings.load()

    return settings


@pytest.fixture
def by_smtp(settings):
    return lambda url: settings(ORCHESTRATOR_SMTP_URL=url, ALERT_EMAIL="Ops <ops@example.com>")


@pytest.fixture
def service():
    with HttpService() as service:
        yield service


def failure(send, *args):
    with pytest.raises(DeliveryError) as caught:
        send(*args)
    return caught.value


class TestSettings:
    @pytest.mark.parametrize(
        ("variables", "on"),
        [
            ({}, False),
            ({"SLACK_WEBHOOK_URL": ""}, False),
            ({"RESEND_API_KEY": "re_1"}, False),
            ({"ALERT_EMAIL": "a@example.com"}, False),
            ({"RESEND_API_KEY": "re_1\n", "ALERT_EMAIL": "a@example.com, b@example.com"}, True),
            ({"SLACK_WEBHOOK_URL": " http://127.0.0.1/x\r\n"}, True),
            ({"ORCHESTRATOR_WEBHOOK_URL": "http://127.0.0.1", "ORCHESTRATOR_WEBHOOK_SECRET": SECRET}, True),
        ],
    )
    def test_a_channel_is_on_when_it_has_all_it_needs(self, settings, variables, on):
        assert settings(**variables).any_channel is on

    @pytest.mark.parametrize(
        ("name", "value", "cause"),
        [
            ("SLACK_WEBHOOK_URL", "127.0.0.1/T0KEN", "https://"),
            ("SLACK_WEBHOOK_URL", "http://127.0.0.1:T0KEN/", "https://"),
            ("ORCHESTRATOR_SMTP_URL", "http://me:T0KEN@127.0.0.1", "smtp://"),
            ("ORCHESTRATOR_SMTP_URL", "smtp://me:T0KEN@127.0.0.1", "ORCHESTRATOR_EMAIL_FROM"),
            ("ORCHESTRATOR_SMTP_URL", "smtp://127.0.0.1?ssl=T0KEN", "tls=off"),
            ("ORCHESTRATOR_WEBHOOK_URL", "http://127.0.0.1/T0KEN", "ORCHESTRATOR_WEBHOOK_SECRET"),
            ("ORCHESTRATOR_WEBHOOK_SECRET", "whsec_T0KEN!", "base64"),
            ("RESEND_API_KEY", "Bearer T0KEN", "key alone"),
            ("ALERT_EMAIL", "ops", "not an email address"),
            ("ORCHESTRATOR_EMAIL_FROM", "a@example.com, b@example.com", "one address"),
        ],
    )
    def test_a_fault_names_its_variable_and_no_secret(self, settings, name, value, cause):
        with pytest.raises(SetupError) as caught:
            settings(**{name: value})
        assert name in caught.value.message and cause in caught.value.message
        assert "T0KEN" not in caught.value.message


class TestOverHttp:
    def test_a_webhook_is_signed(self, settings, service):
        channel = settings(ORCHESTRATOR_WEBHOOK_URL=service.url, ORCHESTRATOR_WEBHOOK_SECRET=SECRET)
        webhook.send(channel, "id-1", {"type": "é"})
        [request] = service.requests
        assert Webhook(SECRET).verify(request.body, request.headers) == {"type": "é"}
        assert request.headers["webhook-id"] == "id-1"

    def test_resend_gets_its_keys(self, settings, service):
        channel = settings(RESEND_API_URL=f"{service.url}/", RESEND_API_KEY="re_1", ALERT_EMAIL="ops@example.com")
        mail.send(channel, "id-1", HELLO)
        [request] = service.requests
        assert (request.path, request.json()) == ("/emails", {"from": "ops@example.com", **HELLO})
        assert (request.headers["authorization"], request.headers["idempotency-key"]) == ("Bearer re_1", "id-1")

    @pytest.mark.parametrize(
        ("status", "name", "text", "kind"),
        [
            (400, "validation_error", "API key is invalid", SetupRefused),
            (422, "invalid_from_address", "Invalid `from` field.", SetupRefused),
            (422, "validation_error", "Invalid `to` field.", MessageRefused),
            (409, "concurrent_idempotent_requests", "Still in progress", DeliveryError),
        ],
    )
    def test_resend_gives_up_only_on_a_fault_in_the_message(self, settings, service, status, name, text, kind):
        channel = settings(RESEND_API_URL=service.url, RESEND_API_KEY="re_1", ALERT_EMAIL="ops@example.com")
        service.default = Reply(status, {"statusCode": status, "name": name, "message": text})
        assert type(failure(mail.send, channel, "id-1", HELLO)) is kind

    @pytest.mark.parametrize(
        ("status", "kind"),
        [(500, DeliveryError), (429, DeliveryError), (400, MessageRefused), (404, SetupRefused), (302, SetupRefused)],
    )
    def test_a_refusal_is_blamed_on_the_setup_or_the_message_and_hides_the_url(
        self, settings, service, caplog, status, kind
    ):
        service.default = lambda request: Reply(status, f"Cannot POST {request.path}")
        with caplog.at_level(logging.DEBUG):
            error = failure(
                slack_webhook.send, settings(SLACK_WEBHOOK_URL=f"{service.url}/T0KEN"), "id-1", {"text": "hi"}
            )
        assert type(error) is kind and f"{status}: Cannot POST" in str(error)
        assert "T0KEN" not in str(error) + caplog.text

    def test_retry_after_is_seconds_or_a_date(self, settings, service):
        def asked(text):
            service.default = Reply(429, headers={"Retry-After": text})
            return failure(slack_webhook.send, settings(SLACK_WEBHOOK_URL=service.url), "id-1", {}).retry_after

        assert [asked(text) for text in ("30", "soon", "nan", "-1")] == [30, 1, 1, 1]
        assert asked(email.utils.formatdate(time.time() + 3600, usegmt=True)) == pytest.approx(3600, abs=120)

    def test_a_channel_that_hangs_or_is_down_is_a_temporary_failure(self, settings, service, monkeypatch):
        with closed_port() as address:
            assert not failure(
                slack_webhook.send, settings(SLACK_WEBHOOK_URL=f"http://{address}"), "id-1", {}
            ).permanent
        monkeypatch.setattr(outgoing_http, "DELIVERY_SECONDS", 0.1)
        with service.hanging():
            assert "did not answer" in str(
                failure(slack_webhook.send, settings(SLACK_WEBHOOK_URL=service.url), "id-1", {})
            )

    def test_slack_text_is_cut_between_entities(self):
        text = slack_webhook.message(slack_webhook.escape("ab" + "<" * 20_000))["text"]
        assert len(text) <= slack_webhook.TEXT_CHARACTERS and text.endswith("&lt;…")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.mark.filterwarnings("ignore:Session.login_data")
class TestSmtp:
    def test_a_mail_arrives_whole_with_a_stable_id(self, by_smtp):
        with SmtpService() as server:
            for message_id in ("id-1", "id-1", "id-2"):
                mail.send(by_smtp(server.url), message_id, HELLO)
        first, again, other = server.mails
        assert (first.sender, first.recipients) == ("ops@example.com", ["ann@example.com"])
        assert (first.message["Subject"], first.text) == ("Héllo — you", "Zoë\n.\nBye\n")
        assert first.message["Message-ID"] == again.message["Message-ID"] != other.message["Message-ID"]

    def test_smtp_is_used_when_both_are_set(self, settings, service):
        resend = {"RESEND_API_URL": service.url, "RESEND_API_KEY": "re_1", "ALERT_EMAIL": "ops@example.com"}
        with SmtpService() as server:
            mail.send(settings(ORCHESTRATOR_SMTP_URL=server.url, **resend), "id-1", HELLO)
        assert (len(server.mails), service.requests) == (1, [])

    @pytest.mark.parametrize("line_break", ["\r\n", "\n", "\u2028", "\x85", " =?utf-8?q?=0D=0A?="])
    def test_a_subject_cannot_add_a_header(self, by_smtp, line_break):
        with SmtpService() as server:
            message = mail.message(["ann@example.com"], f"Hi{line_break}Bcc: eve@example.com", "")
            mail.send(by_smtp(server.url), "id-1", message)
        [sent] = server.mails
        assert sent.recipients == ["ann@example.com"] and sent.message["Bcc"] is None
        assert sent.message["Subject"].endswith("Bcc: eve@example.com")

    @pytest.mark.parametrize("implicit_tls", [False, True])
    def test_tls_is_verified_and_the_password_checked(self, by_smtp, certificate, monkeypatch, implicit_tls):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate)
        with SmtpService(("me@example.com", "p/ss"), tls, implicit_tls) as server:
            right, wrong = (by_smtp(server.url.replace("//", f"//me%40example.com:{pw}@")) for pw in ("p%2Fss", "no"))
            assert "CERTIFICATE_VERIFY_FAILED" in str(failure(mail.send, right, "id-1", HELLO))
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            assert type(failure(mail.send, wrong, "id-1", HELLO)) is SetupRefused
            mail.send(right, "id-1", HELLO)
        assert len(server.mails) == 1

    def test_a_password_is_sent_in_the_clear_only_when_asked(self, by_smtp, monkeypatch):
        monkeypatch.setattr("orchestrator.alerts.channels.smtp.LOOPBACK", ())
        with SmtpService(("me", "pw")) as server:
            url = f"smtp://me:pw@{server.address}"
            assert "no STARTTLS" in str(failure(mail.send, by_smtp(url), "id-1", HELLO))
            mail.send(by_smtp(f"{url}?tls=off"), "id-1", HELLO)
        assert len(server.mails) == 1

    def test_only_a_5xx_is_permanent(self, by_smtp):
        with SmtpService() as server:
            server.replies = ["451 Later", "554 Spam", "530 Sign in first"]
            kinds = [type(failure(mail.send, by_smtp(server.url), "id-1", HELLO)) for _ in range(3)]
            server.unknown_recipients.add("ann@example.com")
            unknown = failure(mail.send, by_smtp(server.url), "id-1", HELLO)
        assert kinds == [DeliveryError, MessageRefused, SetupRefused]
        assert type(unknown) is MessageRefused and "550 for ann@example.com" in str(unknown)
        with closed_port() as address:
            assert not failure(mail.send, by_smtp(f"smtp://{address}"), "id-1", HELLO).permanent

    @pytest.mark.parametrize(
        ("command", "reply", "kind"),
        [
            ("RCPT", "554 5.7.1 <ann@example.com>: Relay access denied", SetupRefused),
            ("RCPT", "553 5.7.1 <ops@example.com>: Sender address rejected: not owned by user", SetupRefused),
            ("RCPT", "550 relay not permitted", SetupRefused),
            ("DATA", "550 5.7.60 SMTP; Client does not have permissions to send as this sender", SetupRefused),
            ("DATA", "554 Message rejected: Email address is not verified.", SetupRefused),
            ("RCPT", "550 5.1.1 <ann@example.com>: User unknown in relay recipient table", MessageRefused),
            ("RCPT", "550 <ann@relay.example.com> does not exist", MessageRefused),
            ("DATA", "552 5.3.4 Message too big", MessageRefused),
            ("RCPT", "450 4.7.1 Greylisted", DeliveryError),
        ],
    )
    def test_a_refused_sender_or_relay_is_blamed_on_the_setup(self, by_smtp, command, reply, kind):
        class RefusingServer(SmtpService):
            async def handle_RCPT(self, server, session, envelope, address, options):
                accepted = await super().handle_RCPT(server, session, envelope, address, options)
                return reply if command == "RCPT" else accepted

        with RefusingServer() as server:
            server.replies = [reply]
            assert type(failure(mail.send, by_smtp(server.url), "id-1", HELLO)) is kind


def test_slack_is_told_to_preview_no_link(settings, service):
    slack_webhook.send(settings(SLACK_WEBHOOK_URL=service.url), "id-1", slack_webhook.message("https://a.example"))
    assert service.requests[0].json() == {"text": "https://a.example", "unfurl_links": False, "unfurl_media": False}


@pytest.mark.parametrize(("size", "warnings"), [(23, 1), (24, 0)])
def test_a_short_webhook_secret_works_with_one_warning(settings, caplog, size, warnings):
    secret = "whsec_" + base64.b64encode(b"k" * size).decode()
    for _ in range(2):
        assert settings(ORCHESTRATOR_WEBHOOK_URL="https://a.example", ORCHESTRATOR_WEBHOOK_SECRET=secret).any_channel
    assert caplog.text.count("should hold at least 24") == warnings and secret not in caplog.text
