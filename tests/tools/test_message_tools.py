import pytest

from support.outside.services import Reply, SmtpService, set_channels

EMAIL = {"to": "ann@example.com", "subject": "Hello", "text": "Body"}


def test_with_no_channel_nothing_is_sent(call):
    assert call("slack_message", {"text": "hi"}) == {"notification": {"sent": False, "text": "hi"}}
    assert call("send_email", EMAIL) == {"notification": {"sent": False}}


def test_in_slack_the_author_may_mention_and_the_state_may_not(call, service, monkeypatch):
    set_channels(monkeypatch, SLACK_WEBHOOK_URL=service.url)
    output = call("slack_message", {"text": "<!here> {note}"}, {"note": "<!channel> & co"})
    assert output == {"notification": {"sent": True, "text": "<!here> <!channel> & co"}}
    call("slack_message", {"text": "{note}"}, {"note": ["<!channel>"]})
    assert [each.json()["text"] for each in service.requests] == [
        "<!here> &lt;!channel&gt; &amp; co",
        '["&lt;!channel&gt;"]',
    ]


@pytest.mark.parametrize(("status", "permanent"), [(404, True), (429, False), (500, False)])
def test_slack_failing_fails_the_step(failure, service, monkeypatch, status, permanent):
    set_channels(monkeypatch, SLACK_WEBHOOK_URL=service.url)
    service.default = Reply(status)
    assert failure("slack_message", {"text": "hi"}).permanent is permanent


def test_email_through_resend_has_the_steps_idempotency_key(call, service, monkeypatch):
    set_channels(monkeypatch, RESEND_API_URL=service.url, RESEND_API_KEY="re_1", ALERT_EMAIL="ops@example.com")
    assert call("send_email", EMAIL) == {"notification": {"sent": True}}
    assert service.requests[0].headers["idempotency-key"] == "key-1"


@pytest.mark.parametrize("to", ["ann@example.com, Bob <bob@example.com>", ["ann@example.com", "bob@example.com"]])
def test_email_goes_to_each_address(call, monkeypatch, to):
    with SmtpService() as smtp:
        set_channels(monkeypatch, ORCHESTRATOR_SMTP_URL=smtp.url, ORCHESTRATOR_EMAIL_FROM="ops@example.com")
        call("send_email", EMAIL | {"to": to})
    assert [each.recipients for each in smtp.mails] == [["ann@example.com", "bob@example.com"]]


@pytest.mark.parametrize(
    "to", ["ann", "", [], "ann@", "a@example.com\nBcc: b@example.com", "a@example.com b@example.com", ["a@b.c"] * 51]
)
def test_a_bad_address_is_permanent(failure, to):
    error = failure("send_email", EMAIL | {"to": to})
    assert error.permanent and error.message.startswith("to: ")


def test_fifty_addresses_are_taken(call):
    assert call("send_email", EMAIL | {"to": [f"a{n}@example.com" for n in range(50)]})["notification"]
