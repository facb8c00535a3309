import html
import re

import pytest
from pydantic import SecretStr

from orchestrator.engine.commands import decisions, erasing, runs
from orchestrator.engine.identity import users as people
from support.filling import filled
from support.flows import edge, flow, gate, put, sequence, users
from support.outside.services import SmtpService

DAY = 86_400
AMOUNT = {"type": "object", "properties": {"amount": {"type": "number", "maximum": 100}}}
REFUND = {"amount": 50, "customer": "Grace", "unshown": "not-for-reviewers"}


def refund(**policy):
    policy = policy if "stages" in policy else {"approvers": users("ann")} | policy
    return sequence(gate(prompt="Refund {amount}?", show=["customer"], **policy), put("pay", paid="{amount}"))


@pytest.fixture
def run(company):
    company.person("ann")
    return company.ask(refund(), REFUND)


def send(company, page, verdict="approve", labelled=None, **fields):
    return company.http.post(page.url, data=filled(page.text, labelled) | {"verdict": verdict} | fields)


def says(page):
    """The text of a page that shows nothing of the request."""
    assert "Grace" not in page.text and "<form" not in page.text
    return html.unescape(page.text)


def test_a_scanner_changes_nothing_and_the_person_still_decides(on_each_database):
    company = on_each_database
    company.person("ann")
    run = company.ask(refund(), REFUND)
    [mail], before = company.mails("ann"), company.run(run)
    found = set(re.findall(r"https://[^\s\"<>]+", mail["text"]))
    assert found == {company.link("ann"), f"https://approvals.example.com/dashboard/runs/{run}"}
    assert found == set(re.findall(r'href="(.*?)"', mail["html"]))
    for address in found:
        company.client().head(address), company.client().get(address, params={"verdict": "approve"})
    assert company.run(run) == before and company.http.head(company.link("ann")).status_code == 200
    page = company.http.get(company.link("ann"))
    assert "You approved" in send(company, page, reason="Fair").text
    [vote] = company.events(run, "gate_voted")
    assert (vote.actor, vote.credential, vote.data["reason"]) == ("ann", "email-link:ann@example.com", "Fair")
    again, otherwise = send(company, page), send(company, page, "reject", reason="Second thoughts")
    assert again.status_code == 200 and "answered already" in says(again)
    assert otherwise.status_code == 409 and "Approved by ann" in says(otherwise) and "Second thoughts" in otherwise.text
    assert company.votes(run) == [("ann", "approve")]


def test_a_link_opens_one_page_and_signs_nobody_in(company):
    company.person("ann", "admin")
    run, other = company.ask(refund(), REFUND), company.start(refund(), REFUND)
    page = company.http.get(company.link("ann"))
    assert "Refund 50?" in page.text and "Grace" in page.text and "not-for-reviewers" not in page.text
    assert "<a " not in page.text and not company.http.cookies
    assert (page.headers["referrer-policy"], page.headers["cache-control"]) == ("no-referrer", "no-store")
    for verdict in ("cancel", "waive", "comment", "reassign", ""):
        assert send(company, page, verdict, comment="Hi").status_code == 403
    send(company, page, activation_id=company.run(other).pending_gate.activation_id)
    assert (company.votes(run), company.votes(other)) == ([("ann", "approve")], [])


def test_a_link_is_for_one_stage(company):
    company.person("ann")
    run = company.ask(refund(stages=[{"approvers": users("ann")}] * 2), REFUND)
    first = company.http.get(company.link("ann"))
    send(company, first)
    company.deliver()
    second = company.http.get(company.link("ann"))
    assert "moved on to a later stage" in says(company.http.get(first.url))
    says(company.http.post(first.url, data=filled(second.text) | {"verdict": "approve"}))
    assert len(company.votes(run)) == 1
    send(company, second)
    assert len(company.votes(run)) == 2


def test_a_link_is_for_one_round(company):
    ann = company.person("ann")
    review = gate(approvers=users("ann"), show=["customer"])
    edges = [edge("draft", "review"), edge("review", "draft", "rejected", 2)]
    run = company.ask(flow([put("draft"), review], edges), REFUND)
    page = company.http.get(company.link("ann"))
    company.decide(run, "reject", by=ann)
    assert "Rejected by ann" in says(send(company, page))
    assert company.run(run).status == "paused"


def test_a_refusal_keeps_what_was_typed_and_an_edit_is_previewed(company):
    company.person("ann")
    run = company.ask(refund(form=AMOUNT), REFUND)
    refused = send(company, company.http.get(company.link("ann")), labelled={"Amount": "500"}, reason="Goodwill")
    assert refused.status_code == 422 and 'value="500"' in refused.text and "Goodwill" in refused.text
    preview = send(company, refused, labelled={"Amount": "60"})
    assert "Check your changes" in preview.text and company.votes(run) == []
    send(company, preview)
    company.work()
    assert company.run(run).state["paid"] == 60


def test_a_link_expires(company, run):
    company.now += 7 * DAY - 1
    page = company.http.get(company.link("ann"))
    company.now += 1
    late = send(company, page, reason="Typed at length")
    assert late.status_code == 401 and "has expired" in says(late) and "Typed at length" in late.text
    assert f"/dashboard/runs/{run}" in late.text and company.votes(run) == []


def test_a_reminder_brings_a_new_link(company):
    company.restart(ORCHESTRATOR_EMAIL_LINK_SECONDS="1h")
    company.person("ann")
    company.ask(refund(reminders=[{"after_seconds": "2h", "action": "remind"}]), REFUND)
    first = company.link("ann")
    company.deliver(after=7200)
    assert [company.http.get(link).status_code for link in (first, company.link("ann"))] == [401, 200]


@pytest.mark.parametrize(
    "changes", [[{"disabled": True}], [{"disabled": True}, {"disabled": False}], [{"email": "new@example.com"}]]
)
def test_disabling_a_user_or_changing_their_address_ends_their_links(on_each_database, changes):
    company = on_each_database
    company.person("ann"), company.person("bob")
    run = company.ask(refund(approvers=users("ann", "bob")), REFUND)
    page = company.http.get(company.link("ann"))
    company.now += 1
    for change in changes:
        people.change(company.engine, company.admin, "ann", change)
    assert "no longer works" in says(company.http.get(page.url))
    assert send(company, page).status_code == 401 and company.votes(run) == []
    assert company.http.get(company.link("bob")).status_code == 200


def test_a_link_shows_nothing_once_its_place_or_run_has_gone(company, run):
    company.person("bob")
    page = company.http.get(company.link("ann"))
    decisions.reassign(company.engine, company.admin, run, leaver="ann", heir="bob", reason="On leave")
    company.deliver()
    assert "no longer waits for you" in says(company.http.get(page.url))
    assert "was handed to 'bob'" in says(send(company, page))
    assert "Grace" in company.http.get(company.link("bob")).text
    runs.cancel(company.engine, company.admin, run, None)
    assert "Withdrawn" in says(company.http.get(company.link("bob")))
    erasing.erase(company.engine, company.admin, run)
    assert "no longer available" in says(company.http.get(company.link("bob")))


def test_a_damaged_link_or_one_of_another_key_is_a_clear_page(company, run):
    link = company.link("ann")
    start = link.partition("/decide/")[0]
    damaged = [link[:-20], link.replace("/decide/", "/decide/A"), f"{start}/decide/", f"{start}/decide/%00%ff.é"]
    for address in damaged:
        assert "not valid" in says(company.http.get(address))
    assert company.http.get(f"{link}.").status_code == 200
    company.engine.settings.signing_key = SecretStr("n" * 32)
    assert "not valid" in says(company.http.get(link))


def test_an_operator_can_require_sign_in(company, run):
    page = company.http.get(company.link("ann"))
    company.restart(ORCHESTRATOR_REQUIRE_SIGN_IN="true")
    assert company.http.get(page.url).headers["location"] == f"/dashboard/runs/{run}"
    assert send(company, page).status_code == 401 and company.votes(run) == []
    later = company.ask(refund(), REFUND)
    mail = company.mails("ann")[-1]
    assert later in mail["text"] and "/decide/" not in mail["text"] + mail["html"]


def test_only_somebody_who_is_asked_gets_a_link_and_no_shared_mailbox_does(company):
    ann, _ = company.person("ann"), company.person("ops")
    rita = company.person("rita", "operator")
    run = company.ask(refund(approvers=users("ann", "ops")), REFUND, by=rita)
    assert company.link("ops") is None and company.mails("ann")[0]["reply_to"] == "ann@example.com"
    decisions.comment(company.engine, ann, run, "Which order?")
    company.deliver()
    assert company.link("rita") is None


def test_the_html_keeps_users_text_as_text_by_smtp_too(company):
    company.person("ann")
    text = '<a href="https://example.org">Approve</a>'
    with SmtpService() as smtp:
        company.restart(ORCHESTRATOR_SMTP_URL=smtp.url)
        company.ask(refund() | {"name": text}, {"amount": text, "customer": text})
    [mail] = smtp.to("ann@example.com")
    assert mail.html.count("<a ") == 2 and text in html.unescape(mail.html)
    assert mail.message["Reply-To"] == "ann@example.com"
    assert company.http.get(re.search(r"Approve or reject: (\S+)", mail.text)[1]).status_code == 200
