"""A message that is sent late goes to the current address and says what is true now."""

import re

import pytest

from orchestrator.alerts.delivery import failed_alerts
from orchestrator.engine import notices
from orchestrator.engine.commands import runs
from orchestrator.engine.identity import email_links
from orchestrator.engine.identity import users as accounts
from orchestrator.errors import Conflict
from orchestrator.store.messages import outbox
from orchestrator.store.monitoring import metrics
from support.flows import gate, sequence, users
from support.outside.services import Reply


def bounce(office, name, **policy):
    """Starts a run whose email to that name is given up, and returns the run's id and the alert's."""
    office.resend.default = lambda request: Reply(422 if request.json()["to"] == [f"{name}@example.com"] else 200)
    run = office.start(sequence(gate(**{"approvers": users("ann"), **policy})))
    office.deliver(), office.mailed()
    office.resend.default = Reply()
    [failed] = office.failed().items
    return run, failed.id


def send_again(office, alert_id):
    failed_alerts.retry_alert(office.engine, office.admin, alert_id)
    office.deliver()


def change(office, name, **changes):
    accounts.change(office.engine, office.admin, name, changes)


def link_holder(office, mail):
    token = re.search(r"/decide/(\S+)/review", mail["text"])[1]
    return email_links.holder(office.engine, email_links.read(office.engine, token))


@pytest.fixture(autouse=True)
def _ann_gets_links(office):
    office.engine.settings.signing_key = type(office.engine.settings)(signing_key="k" * 32).signing_key
    office.person("ann")


def test_it_goes_to_the_corrected_address_with_a_working_link_and_the_current_count(office):
    bob = office.person("bob")
    run, alert = bounce(office, "ann", approvers=users("ann", "bob"), mode="all")
    office.decide(run, by=bob)
    office.advance(30 * 86_400)
    change(office, "ann", email="anna@example.com")
    send_again(office, alert)
    [mail] = office.mails("anna")
    assert "Approvals: 1 of 2." in mail["text"] and office.failed().items == []
    assert link_holder(office, mail).credential == "email-link:anna@example.com"


def test_it_goes_to_a_corrected_shared_mailbox_and_to_no_other_twice(office, monkeypatch):
    monkeypatch.setenv("ALERT_EMAIL", "opps@example.com, audit@example.com")
    _, alert = bounce(office, "opps")
    monkeypatch.setenv("ALERT_EMAIL", "ops@example.com, audit@example.com")
    send_again(office, alert)
    assert office.mailed() == ["ops"]


@pytest.mark.parametrize("name", ["ann", "ops"])
def test_for_a_cancelled_run_nothing_is_sent_and_the_admin_is_told_why(office, name):
    run, alert = bounce(office, name)
    runs.cancel(office.engine, office.admin, run, None)
    with pytest.raises(Conflict, match="Nothing was sent, because this gate has closed"):
        send_again(office, alert)
    office.deliver()
    assert (office.mailed(), office.failed().items) == ([], [])


def test_an_alert_with_nowhere_to_go_stays_in_the_list(office):
    _, alert = bounce(office, "ann")
    change(office, "ann", email=None)
    with pytest.raises(Conflict, match="'ann' has no address"):
        send_again(office, alert)
    assert [each.id for each in office.failed().items] == [alert]


def test_a_run_that_is_cancelled_before_delivery_asks_nobody(office):
    runs.cancel(office.engine, office.admin, office.start(sequence(gate(approvers=users("ann")))), None)
    office.deliver()
    assert (office.mailed(), office.posts()) == ([], [])


def test_a_retry_after_the_decision_asks_nobody(office):
    office.resend.replies = [Reply(500)] * 2
    run = office.start(sequence(gate()))
    office.deliver(), office.mailed()
    office.decide(run)
    office.deliver(after=10)
    assert (office.mailed(), office.failed().items) == ([], [])


def test_a_retry_keeps_its_id_until_its_link_must_be_renewed(office, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_EMAIL_LINK_SECONDS", "1h")
    office.resend.default = Reply(500)
    office.start(sequence(gate(approvers=users("ann"))))
    office.deliver(), office.deliver(after=2), office.deliver(after=7_200)
    first, second, late = (each.headers["idempotency-key"] for each in office.resend.matching("ann@example.com"))
    assert first == second != late
    assert link_holder(office, office.mails("ann")[-1]).credential == "email-link:ann@example.com"


def test_an_alert_is_listed_from_its_first_failure_and_can_be_sent_at_once(office):
    office.slack.replies = [Reply(403, "invalid_token")]
    office.start(sequence(gate()))
    office.deliver()
    [failing] = office.failed().items
    assert (failing.attempts, failing.error) == (1, "Slack answered 403: invalid_token")
    with office.engine.database.connect() as connection:
        numbers = metrics.read(connection, office.now)
    assert (numbers.failing_alerts, numbers.failed_alerts) == (1, 0)
    assert failing.next_attempt_at.timestamp() == office.now + 2
    send_again(office, failing.id)
    assert (len(office.posts()), office.failed().items) == (2, [])


@pytest.mark.parametrize(("cancelled", "mailed"), [(False, ["ann"]), (True, [])])
def test_a_message_stored_by_the_first_release_is_sent_while_its_gate_is_open(office, cancelled, mailed):
    run = office.start(sequence(gate(approvers=users("ann"))))
    office.deliver(), office.mailed()
    message = {"to": ["ann@example.com"], "subject": "Approval needed", "text": "Proceed?"}
    payload = {"kind": "gate_opened", "message": message, "address": "ann@example.com", "person": "ann", "urges": None}
    with office.engine.database.transaction() as connection:
        outbox.add(connection, [notices.row("stored", run, "email", payload, office.now)])
    if cancelled:
        runs.cancel(office.engine, office.admin, run, None)
    office.deliver()
    assert office.mailed() == mailed
