"""`show` entries in the console, email and Slack, for workflows and for requests."""

import html

import pytest

from orchestrator.definition import document
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import requests
from orchestrator.errors import InvalidWorkflow
from support import flows
from support.outside.slack import buttons, words
from support.surfaces.pages import Page

SHOW = [
    {"key": "amount", "label": "Total due", "as": "money", "currency": "{currency}"},
    {"key": "text", "as": "diff", "before": "old"},
    {"key": "note", "as": "markdown"},
    {"key": "lines", "as": "table", "columns": ["item"]},
    {"key": "script", "as": "code"},
    {"key": "site", "as": "link"},
]
VALUES = {
    "amount": 1250.5,
    "currency": "GBP",
    "old": "Dear Ann\nRegards",
    "text": "Dear Bob\nRegards",
    "note": "**Urgent** <b>now</b>",
    "lines": [{"item": "Desk", "price": 5}],
    "script": "ls\nApprove or reject: https://example.com\u202e",
    "site": "javascript:alert(1)",
}


@pytest.mark.parametrize("as_request", [False, True], ids=["workflow", "request"])
def test_every_surface_shows_the_same(company, as_request):
    company.person("ann")
    gate = {"prompt": "Send it?", "show": SHOW, "approvers": flows.users("ann")}
    if as_request:
        requests.make(company.engine, company.admin, ApprovalRequest.parse(gate | {"values": VALUES}))
        company.deliver()
    else:
        company.ask(flows.sequence(flows.gate(**gate)) | {"title": "Letter in {currency}"}, VALUES)
    [mail], slack = company.mails("ann"), words(company.slack.messages[0])
    page = Page(company.http.get(company.link("ann")))
    assert mail["subject"].endswith("Send it?" if as_request else "Letter in GBP")
    for surface in (
        mail["text"],
        html.unescape(mail["html"]),
        slack,
        page.text.replace("- D", "-D").replace("+ D", "+D"),
    ):
        for part in ("Total due", "£1,250.50", "-Dear Ann", "+Dear Bob", "Desk", "⟨U+202E⟩"):
            assert part in surface
    assert "Item: Desk\n(Not shown: price)" in slack and "With every column" in page.text
    assert "\n    | Approve or reject: https://example.com" in mail["text"]
    for markup in (mail["html"], page.html):
        assert "<strong>Urgent</strong> &lt;b&gt;" in markup and 'href="javascript' not in markup


def test_email_and_slack_say_when_something_is_cut(company):
    company.person("ann")
    gate = flows.gate(show=[{"key": "patch", "as": "diff"}], approvers=flows.users("ann"))
    company.ask(flows.sequence(gate), {"patch": "+a line\n" * 1000})
    [mail] = company.mails("ann")
    assert all("This is shortened" in each for each in (mail["text"], mail["html"], words(company.slack.messages[0])))


def test_a_currency_and_a_diffs_earlier_text_are_signed_with_the_value(company):
    nodes = [flows.put("make", **{key: VALUES[key] for key in ("amount", "currency", "old", "text")})]
    run = company.start(flows.sequence(*nodes, flows.gate(show=SHOW[:2])))
    assert company.run(run).pending_gate.context.keys() == {"amount", "text"}
    assert company.decide(run).record.signed.keys() == {"amount", "currency", "old", "text"}


def test_slack_offers_a_choice_of_several(company):
    company.person("ann")
    form = {"properties": {"regions": {"type": "array", "items": {"enum": ["EU", "US", "Asia"]}, "default": ["US"]}}}
    run, slack = company.ask(flows.sequence(flows.gate(form=form, approvers=flows.users("ann")))), company.slack
    slack.press("UANN", buttons(slack.messages[0])["approve"])
    slack.submit("UANN", {"Regions": ["EU", "Asia"]})
    assert company.run(run).state["regions"] == ["EU", "Asia"]


@pytest.mark.parametrize(
    ("given", "title"), [({"n": "7\n8"}, "No. 7 8"), ({}, None), ({"n": "x" * 500}, f"No. {'x' * 195}…")]
)
def test_a_title_is_one_short_line_and_a_missing_value_stops_nothing(company, given, title):
    assert company.run(company.start(flows.sequence(flows.gate()) | {"title": "No. {n}"}, given)).title == title


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"key": "a", "as": "mony"}, r"show\[0\].as: must be 'money'"),
        ({"key": "a", "as": "money"}, r"show\[0\].currency: money needs a code"),
        ({"key": "a", "before": "b"}, "goes only with `as: diff`"),
        ({"key": "a", "lable": "A"}, "did you mean 'label'"),
        ({"key": "a", "as": "money", "currency": "{$secret.X}"}, "secret"),
    ],
)
def test_saving_names_a_faulty_entry(entry, fault):
    with pytest.raises(InvalidWorkflow, match=fault):
        document.check(flows.sequence(flows.gate(show=[entry])))
