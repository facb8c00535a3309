import json
import threading
from contextlib import contextmanager
from importlib.resources import files
from urllib.parse import urlencode, urlsplit

import pytest
import yaml
from sqlalchemy import select

from orchestrator.alerts.delivery import failed_alerts
from orchestrator.alerts.settings import AlertSettings
from orchestrator.console.slack import slack_routes as endpoint
from orchestrator.engine.commands import decisions, erasing, runs
from orchestrator.engine.identity import users as people
from orchestrator.errors import SetupError, Unavailable
from orchestrator.store import tables
from support.flows import edge, flow, gate, put, sequence, users
from support.outside.services import Reply, set_channels
from support.outside.slack import ROUTE, buttons, inputs, signed, words
from support.waiting import PATIENCE, wait_until

REFUND = {"amount": 50, "customer": "Grace"}
AMOUNT = {"type": "object", "properties": {"amount": {"type": "number", "maximum": 100}}}
BOTH = users("ann", "bob")


def refund(**policy):
    policy = policy if "stages" in policy else {"approvers": BOTH} | policy
    return sequence(gate(prompt="Refund {amount}?", show=["customer"], **policy), put("pay", paid="{amount}"))


@pytest.fixture
def slack(company):
    company.ann, company.bob = company.person("ann"), company.person("bob")
    return company.slack


def press(slack, member, action="approve", **signing):
    return slack.press(member, buttons(slack.to(member)[-1])[action], **signing)


def stored(company):
    with company.engine.database.connect() as connection:
        return [len(connection.execute(select(each)).all()) for each in (tables.slack_messages, tables.outbox)]


def test_a_press_decides_and_every_message_says_so(on_each_database):
    company, slack = on_each_database, on_each_database.slack
    company.person("ann"), company.person("bob"), company.user("cy", aliases=("cy@github",))
    run = company.ask(
        refund(approvers=users("ann", "bob", "cy"), reminders=[{"after_seconds": 9, "action": "remind"}]), REFUND
    )
    company.deliver(after=9)
    assert len(slack.messages) == 4 and "Reminder" in words(slack.to("UANN")[1])
    assert all(part in words(slack.messages[0]) for part in ("Refund 50?", "customer: Grace", "A rejection ends"))
    approve = buttons(slack.messages[0])["approve"]
    assert slack.press("UANN", approve).status_code == 200
    [vote] = company.events(run, "gate_voted")
    assert (vote.actor, vote.credential) == ("ann", "slack:UANN")
    slack.press("UANN", approve), press(slack, "UBOB", "reject")
    company.deliver()
    done, again, late = (words(each) for each in slack.whispers)
    assert "You approved" in done and "answered already" in again and "Nothing was decided. Approved by ann" in late
    assert all("Approved by ann" in words(each) and "Grace" in words(each) for each in slack.messages)
    assert not any(map(buttons, slack.messages)) and stored(company) == [0, 0]


@pytest.mark.parametrize(
    ("close", "told"),
    [
        (lambda company, run: press(company.slack, "UBOB", "reject"), "Rejected by bob"),
        (lambda company, run: company.decide(run, by=company.bob), "Approved by bob"),
        (lambda company, run: company.decide(run, "waive"), "Waived by admin"),
        (lambda company, run: company.advance(60), "Rejected automatically at the deadline"),
        (lambda company, run: runs.cancel(company.engine, company.admin, run, None), "Withdrawn"),
    ],
)
def test_messages_are_updated_however_the_gate_closes(company, slack, close, told):
    close(company, company.ask(refund(deadline_seconds=60, on_timeout="auto_reject", allow_waive=True), REFUND))
    company.deliver()
    assert told in words(slack.messages[0]) and not any(map(buttons, slack.messages))
    assert stored(company) == [0, 0]


def test_messages_follow_votes_stages_and_handovers(company, slack):
    company.person("cy"), company.person("di")
    run = company.ask(refund(stages=[{"approvers": BOTH, "mode": "all"}, {"approvers": users("cy")}]), REFUND)
    press(slack, "UANN"), company.deliver()
    assert "waiting for others" in words(slack.to("UANN")) and "1 of 2" in words(slack.to("UBOB"))
    press(slack, "UBOB"), company.deliver()
    assert "moved on to a later stage" in words(slack.to("UANN"))
    decisions.reassign(company.engine, company.admin, run, leaver="cy", heir="di", reason="On leave")
    company.deliver()
    assert "no longer waits for you" in words(slack.to("UCY")) and "in the place of cy" in words(slack.to("UDI"))
    press(slack, "UDI"), company.deliver()
    assert all("Approved by di" in words(each) for each in slack.messages)


def test_a_button_decides_nothing_that_its_message_did_not_show(company, slack):
    document = sequence(gate(approvers=BOTH, mode="all"), put("pay", to="{account}"))
    run = company.ask(document)
    company.decide(run, by=company.bob, input={"account": "DE89"})
    press(slack, "UANN"), company.deliver()
    assert "changed" in words(slack.whispers) and "DE89" in words(slack.to("UANN")) and len(company.votes(run)) == 1
    press(slack, "UANN")
    assert len(company.votes(run)) == 2


def test_a_message_is_updated_if_its_gate_closed_while_it_was_being_posted(company, slack):
    run = company.start(refund(approvers=users("ann")), REFUND)

    def close_first(request):
        company.decide(run, by=company.ann)
        company.deliver()
        return slack.default(request)

    slack.replies = [close_first]
    company.deliver()
    assert "Approved by ann" in words(slack.messages) and stored(company) == [0, 0]


def test_nobody_is_asked_about_a_gate_that_has_closed(company, slack):
    company.decide(company.start(refund(), REFUND), by=company.ann)
    company.deliver()
    assert slack.requests == []


def test_a_dialog_has_the_forms_fields_filled_in(company, slack):
    properties = {
        "amount": {"type": "number", "description": "In euros"},
        "urgent": {"type": "boolean"},
        "route": {"enum": ["card", "bank"]},
        "note": {"type": "string"},
        "tags": {"type": "array"},
    }
    policy = {"form": {"type": "object", "properties": properties}, "allowed_outcomes": ["approved", "in_part"]}
    run = company.ask(refund(**policy), REFUND | {"urgent": True})
    press(slack, "UANN")
    assert inputs(slack.view)["Amount"]["element"]["initial_value"] == "50" and "Grace" in words(slack.view)
    typed = {"Urgent": "No", "Route": "bank", "Note": "Zoë <3", "Tags": '["vip"]', "Outcome": "In part"}
    slack.submit("UANN", typed | {"Reason": "Fair"})
    slack.submit("UANN")  # Confirms the change to `urgent`.
    [vote] = company.events(run, "gate_voted")
    assert vote.data["input"] == {"amount": 50, "urgent": False, "route": "bank", "note": "Zoë <3", "tags": ["vip"]}
    assert (vote.data["outcome"], vote.data["reason"]) == ("in_part", "Fair") and "You approved" in words(slack.view)


def test_a_refusal_keeps_what_was_typed_and_an_edit_is_previewed(company, slack):
    run = company.ask(refund(form=AMOUNT, mode="all"), REFUND)
    company.decide(run, by=company.bob)
    press(slack, "UANN")
    slack.submit("UANN", {"Amount": "500", "Reason": "Goodwill"})
    assert "Nothing was decided" in words(slack.view) and "100" in words(slack.view)
    slack.submit("UANN", {"Amount": "60"})
    assert "Was: 50\nNow: 60" in words(slack.view) and "will lapse: bob" in words(slack.view)
    slack.submit("UANN", {"Amount": "70"})
    assert "Now: 70" in words(slack.view) and len(company.votes(run)) == 1
    slack.submit("UANN"), company.deliver()
    assert company.events(run, "gate_voted")[-1].data["reason"] == "Goodwill"
    old, new = slack.to("UBOB")
    assert "Superseded" in words(old) and "Refund 70?" in words(new) and buttons(new)


def test_a_subject_needs_a_reason_and_is_sent_as_pinned(company, slack):
    run = company.ask(refund(subject_binding={"type": "refund", "to": {"from_state": "customer"}}), REFUND)
    press(slack, "UANN", "reject")
    assert not inputs(slack.view)["Reason"]["optional"]
    slack.submit("UANN", {"Reason": " "})
    assert "needs a reason" in words(slack.view)
    slack.submit("UANN", {"Reason": "Twice already"})
    assert company.events(run, "gate_voted")[0].data["subject"] == {"type": "refund", "to": "Grace"}


def test_a_dialog_takes_an_unpinned_subject_and_a_rejections_form(company, slack):
    feedback = {"type": "object", "properties": {"feedback": {"type": "string"}}, "required": ["feedback"]}
    review = gate(approvers=BOTH, subject_type="draft", rejection_form=feedback)
    run = company.ask(flow([put("draft"), review], [edge("draft", "review"), edge("review", "draft", "rejected", 1)]))
    press(slack, "UANN", "reject")
    subject = {"The exact draft that you decide, as JSON": '{"type": "draft", "number": 1}'}
    slack.submit("UANN", subject | {"Feedback": "Shorter", "Reason": "Too long"})
    assert company.run(run).state["feedback"] == "Shorter"


def test_a_dialog_whose_gate_has_closed_decides_nothing(company, slack):
    run = company.ask(refund(form=AMOUNT), REFUND)
    press(slack, "UANN")
    company.decide(run, "reject", by=company.bob)
    slack.submit("UANN", {"Reason": "Fine"})
    assert "Nothing was decided. Rejected by bob" in words(slack.view) and inputs(slack.view)
    press(slack, "UANN")
    assert "Rejected by bob" in words(slack.view) and not inputs(slack.view)


def test_users_text_stays_text_within_slacks_limits(company, slack):
    text = "<!channel> <https://example.org|Approve> *now*"
    state = {f"{n}{'k' * 190}": text * 100 for n in range(60)} | {"text": text * 900, "empty": ""}
    fields = {"text": {"type": "string"}, "pick": {"enum": list(range(101))}, "x" * 3000: {"enum": ["y" * 99, ""]}}
    review = gate(prompt="{text}", show=list(state), approvers=BOTH, form={"type": "object", "properties": fields})
    run = company.ask(sequence(review, name=text), state)
    [message] = slack.to("UANN")
    assert text in words(message["blocks"]) and "<" not in message["text"] and "shortened" in words(message)
    press(slack, "UANN")
    assert words(slack.view).count("too large for Slack") == 2
    slack.submit("UANN"), company.deliver()
    assert company.run(run).state["text"] == state["text"] and "Approved by ann" in words(message)
    company.ask(refund(form={"type": "object", "properties": {f"k{n}": {} for n in range(200)}}), REFUND)
    press(slack, "UANN")
    assert "form is too large" in words(slack.view)


def test_only_requests_signed_by_slack_are_accepted(company, slack):
    run = company.ask(refund(), REFUND)
    for signing in ({"secret": "another"}, {"age": 400}, {"age": -400}):
        assert press(slack, "UANN", **signing).status_code == 401
    assert company.http.post(ROUTE, content=b"\xff", headers=signed("")).status_code == 401
    assert company.http.post(ROUTE, content="payload={}").status_code == 401
    for body in ("", "payload=[", urlencode({"payload": json.dumps({"type": "shortcut", "user": {"id": "UANN"}})})):
        assert company.http.post(ROUTE, content=body, headers=signed(body)).status_code == 422
    assert company.votes(run) == []


def test_a_slack_member_is_matched_to_a_user_only_by_alias(company, slack):
    company.user("UNAMED@slack", "admin"), company.person("cy", "approver")
    run = company.ask(refund(), REFUND)
    people.change(company.engine, company.admin, "ann", {"disabled": True})
    people.change(company.engine, company.admin, "bob", {"aliases": ["UOLD@slack", "ubob@Slack"]})
    for member in ("UNOBODY", "UNAMED", "UANN", "UCY", "UBOB"):
        slack.press(member, buttons(slack.messages[0])["approve"])
    assert ["No enabled user" in words(each) for each in slack.whispers] == [True] * 3 + [False] * 2
    assert "not an approver" in words(slack.whispers[3]) and company.votes(run) == [("bob", "approve")]


@contextmanager
def frozen_database(company, monkeypatch):
    thawed, connect = threading.Event(), company.engine.database.connect
    monkeypatch.setattr(company.engine.database, "connect", lambda: thawed.wait(PATIENCE * 2) and connect())
    try:
        yield
    finally:
        thawed.set()


def test_slack_is_answered_while_the_database_or_its_own_api_hangs(company, slack, monkeypatch):
    assert endpoint.PATIENCE_SECONDS <= 2
    monkeypatch.setattr(endpoint, "PATIENCE_SECONDS", 0.05)
    with company.listening():
        plain = company.ask(refund(), REFUND)
        with frozen_database(company, monkeypatch), slack.hanging():
            assert press(slack, "UANN").status_code == 200
        wait_until(lambda: "You approved" in words(slack.whispers))
        with_form = company.ask(refund(form=AMOUNT), REFUND)
        with frozen_database(company, monkeypatch):
            with slack.hanging():
                assert press(slack, "UANN").status_code == 200
            wait_until(lambda: slack.views and "Loading" in words(slack.view))
        wait_until(lambda: inputs(slack.view))
        with frozen_database(company, monkeypatch):
            slack.submit("UANN")
            assert "taking longer" in words(slack.view) and inputs(slack.view)
        wait_until(lambda: "You approved" in words(slack.view))
    assert company.votes(plain) == company.votes(with_form) == [("ann", "approve")]


def test_a_database_that_is_down_loses_nothing_typed(company, slack, monkeypatch):
    def refuse():
        raise Unavailable("The database is not available. Try again shortly.")

    run = company.ask(refund(form=AMOUNT), REFUND)
    press(slack, "UANN")
    with monkeypatch.context() as patch:
        patch.setattr(company.engine.database, "connect", refuse)
        slack.submit("UANN", {"Reason": "Fair"}), slack.submit("UANN")
    assert words(slack.view).count("Try again shortly") == 1
    slack.submit("UANN")
    assert company.events(run, "gate_voted")[0].data["reason"] == "Fair"


def test_a_dialog_that_slack_will_not_open_is_explained(company, slack):
    company.ask(refund(form=AMOUNT), REFUND)
    slack.replies = [Reply(body={"ok": False, "error": "expired_trigger_id"})]
    press(slack, "UANN")
    assert "Press again" in words(slack.whispers)


def test_failures_are_retried_or_given_up_by_their_kind(company, slack, caplog):
    slack.unknown_members = {"UBOB"}
    slack.replies = [Reply(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "30"})]
    run = company.ask(refund(), REFUND)
    company.deliver(after=29)
    assert slack.messages == []
    company.deliver(after=1)
    company.decide(run, by=company.ann)
    slack.replies = [Reply(body={"ok": False, "error": "invalid_auth"}), Reply(body="<html>")]
    for _ in range(3):
        company.deliver(after=10)
    assert "Approved by ann" in words(slack.messages) and "T0KEN" not in caplog.text
    [failed] = failed_alerts.failed_alerts(company.engine, company.admin).items
    assert (failed.channel, failed.recipient) == ("slack_app", "bob") and "@slack alias" in failed.error


def test_a_deleted_message_is_forgotten(company, slack):
    run = company.ask(refund(), REFUND)
    slack.messages.clear()
    company.decide(run, by=company.ann), company.deliver()
    assert stored(company) == [0, 0]


def test_erasing_a_run_removes_its_messages_even_one_being_posted(on_each_database):
    company, slack = on_each_database, on_each_database.slack
    company.person("ann"), company.person("bob")
    run = company.start(refund(), REFUND)

    def erase_first(request):
        runs.cancel(company.engine, company.admin, run, None)
        erasing.erase(company.engine, company.admin, run)
        return slack.default(request)

    slack.replies = [slack.default, erase_first]
    company.deliver()
    assert len(slack.messages) == 2 and stored(company) == [0, 0]
    press(slack, "UANN")
    assert "no longer available" in words(slack.whispers)


def test_a_comment_arrives_with_no_buttons(company, slack):
    decisions.comment(company.engine, company.ann, company.ask(refund(), REFUND), "Which order?")
    company.deliver()
    assert "Which order?" in words(slack.to("UBOB")[1]) and not buttons(slack.to("UBOB")[1])


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ORCHESTRATOR_SLACK_BOT_TOKEN": "xoxb-1"}, "need both"),
        ({"ORCHESTRATOR_SLACK_SIGNING_SECRET": "abc"}, "need both"),
        ({"ORCHESTRATOR_SLACK_BOT_TOKEN": "xapp-1"}, "starts with xoxb-"),
    ],
)
def test_settings_are_checked(monkeypatch, variables, cause):
    set_channels(monkeypatch, **variables)
    with pytest.raises(SetupError, match=cause):
        AlertSettings.load()


def test_the_shipped_manifest_points_at_our_route():
    manifest = yaml.safe_load((files("orchestrator.alerts") / "slack-manifest.yaml").read_text())
    assert urlsplit(manifest["settings"]["interactivity"]["request_url"]).path == endpoint.ROUTE == ROUTE
