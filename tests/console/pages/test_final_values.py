"""After an edit from 900 to 90, nothing says that 900 was approved, and whoever is asked again sees both."""

import html
import re

import pytest

from support import flows
from support.filling import filled
from support.outside.slack import buttons, words

FORM = {"properties": {"amount": {"type": "number"}}}


def payment(*signers, **config):
    gate = flows.gate(prompt="Pay {amount}?", show=["amount"], form=FORM, approvers=flows.users(*signers), **config)
    return flows.sequence(gate)


def text_of(response):
    return html.unescape(re.sub("<[^>]*>", "", response.text))


@pytest.mark.parametrize("title", [{}, {"title": "Payment of {amount}"}])
def test_the_consoles_confirmation_and_the_list_of_runs(admin, bench, title):
    run = bench.start(payment("admin") | title, {"amount": 900})
    done = admin.press(admin.press(admin.open(), "Approve", {"Amount": "90"}), "Approve with these changes")
    assert "You approved “Pay 90?”, with your changes (Amount: 90)." in done.text and "900" not in done.text
    listed = admin.open("/dashboard/runs").text.replace(run[-6:], "")
    assert "Amount: 90 Success" in listed and "900" not in listed
    assert bench.run(run).steps[0].input == {"prompt": "Pay 90?"}


def test_an_emailed_links_confirmation(company):
    company.person("ann")
    company.ask(payment("ann"), {"amount": 900})
    page = company.http.get(company.link("ann"))
    for typed in ({"Amount": "90"}, None):
        page = company.http.post(page.url, data=filled(page.text, typed) | {"verdict": "approve"})
    assert "You approved “Pay 90?”" in text_of(page) and "900" not in text_of(page)
    assert "Approved with changes by ann" in text_of(company.http.get(company.link("ann")))


def test_slacks_confirmation_and_everybodys_message(company):
    company.person("ann"), company.person("bob")
    slack, run = company.slack, company.ask(payment("ann", "bob"), {"amount": 900})
    slack.press("UANN", buttons(slack.to("UANN")[0])["approve"])
    slack.submit("UANN", {"Amount": "90"}), slack.submit("UANN"), company.deliver()
    assert "You approved “Pay 90?”" in words(slack.view)
    for message in slack.messages:
        said = words(message).replace(run, "")
        assert "amount: 90" in said and "Approved with changes by ann" in said and "900" not in said


def test_a_signer_who_is_asked_again_sees_the_old_value(company):
    ann, bob = company.person("ann"), company.person("bob")
    run = company.ask(payment("ann", "bob", mode="all"), {"amount": 900})
    company.decide(run, by=ann)
    company.decide(run, by=bob, input={"amount": 90})
    company.deliver()
    assert company.run(run).pending_gate.earlier_values == {"amount": [900]}
    assert "- amount: 90 (was 900)" in company.mails("ann")[-1]["text"]
    assert "amount: 90 (was 900)" in words(company.slack.to("UANN")[-1])
    assert "90 was 900" in " ".join(text_of(company.http.get(company.link("ann"))).split())


@pytest.mark.parametrize("kind", [{"const": True}, {"type": "boolean"}])
def test_the_second_round_does_not_come_with_the_first_rounds_tick(admin, bench, kind):
    gate = flows.gate(form={"properties": {"sure": kind}, "required": ["sure"]}, allowed_outcomes=["done", "again"])
    loop = [flows.edge("review", "draft", "again", 3)]
    bench.decide(
        bench.start(flows.sequence(flows.put("draft"), gate, edges=loop)), outcome="again", input={"sure": True}
    )
    assert admin.open().form("Approve: Done")["Sure"] is None
