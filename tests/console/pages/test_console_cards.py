"""The inbox and the gate card, with no JavaScript."""

import pytest

from orchestrator.engine.identity import delegations
from orchestrator.engine.queries import filters
from orchestrator.engine.queries.gates import approvals, inbox
from orchestrator.store.lists import gate_lists
from support import flows

AMOUNT = {"properties": {"amount": {"type": "number"}, "account": {"type": "string"}}}
SUBJECT = {"type": "commit", "sha": {"from_state": "sha"}}
ALL = "/dashboard?view=all"


def staged(**config):
    stages = [
        {"name": "Lead", "approvers": flows.users("ann")},
        {"name": "Finance", "approvers": flows.roles("finance")},
        {"name": "Board", "approvers": flows.users("admin"), "when": "amount > 1000"},
    ]
    gate = flows.gate(prompt="Pay {amount}?", show=["amount"], form=AMOUNT, stages=stages, **config)
    return flows.sequence(gate, flows.put("pay", paid="{amount}"))


@pytest.fixture
def ann(bench):
    return bench.user("ann", "approver")


@pytest.fixture
def bob(site, bench):
    bench.user("bob", "finance")
    return site.visitor("bob")


def test_the_inbox_puts_mine_first_by_urgency_and_hides_what_i_may_not_see(bench, bob):
    for prompt, role, seconds in [("Whenever", "finance", None), ("Later", "finance", 900), ("Soon", "finance", 60)]:
        bench.start(flows.sequence(flows.gate(prompt=prompt, approvers=flows.roles(role), deadline_seconds=seconds)))
    bench.start(flows.sequence(flows.gate(prompt="Secret")))
    bench.start(staged(deadline_seconds=5, on_timeout="auto_reject"), {"amount": 5})
    text = bob.open().text.partition("Review selected")[2]
    places = [text.index(each) for each in ("Soon", "Later", "Whenever")]
    assert places == sorted(places) and "Pay 5?" not in text
    text = bob.open(ALL).text
    assert "Waiting for you 3 All open 4" in text
    assert "Secret" not in text
    assert "Then: the role finance If nobody answers Rejected automatically 15 Jan 2027, 08:00 UTC" in text


def test_a_card_says_who_is_awaited_and_what_a_rejection_does(admin, bench, bob):
    bench.user("amy", "finance")
    bench.start(flows.sequence(flows.gate(approvers=flows.roles("finance"))))
    assert "Next: you or amy" in bob.open().text and "A rejection ends the run." in bob.open().text
    assert "Next: amy or bob" in admin.open(ALL).text


def test_a_forms_refusal_names_fields_by_their_labels(admin, bench):
    properties = {"n": {"type": "number", "title": "Seats", "maximum": 9}, "cc": {"title": "Cost centre"}}
    bench.start(flows.sequence(flows.gate(form={"properties": properties, "required": ["cc"]})))
    refused = admin.press(admin.open(), "Approve", {"Seats": "10"})
    assert "Seats must be at most 9; Cost centre is required." in refused.text


@pytest.mark.parametrize("lookahead", [3, 2000])
def test_somebody_who_sees_only_what_asked_them_pages_through_exactly_that(bench, monkeypatch, lookahead):
    monkeypatch.setattr(gate_lists, "_LOOKAHEAD", lookahead)
    bob = bench.user("bob", "finance")
    for n in range(12):
        gate = flows.gate(approvers=flows.roles("finance" if n % 3 else "hr"), deadline_seconds=1000 - n % 5)
        bench.start(flows.flow([gate, *[flows.external(deadline_seconds=997)] * (n % 2)]))
    seen, cursor = [], ""
    while cursor is not None:
        page = inbox.rows(bench.engine, bob, mine=False, wanted=filters.EVERYTHING, limit=2, cursor=cursor)
        seen, cursor = seen + [row.activation_id for row in page.items], page.next_cursor
    expected = approvals.listed(bench.engine, bob, lambda each: each.view().gate.activation_id, order="urgency").items
    assert (seen, len(seen)) == (expected, 8)


def test_an_untouched_form_is_no_edit(bench, ann, bob):
    input = {"amount": 50.0, "account": "\nline one\r\nline two "}
    document = staged()
    document["nodes"][1]["config"]["params"]["to"] = "{account}"
    run = bench.start(document, input)
    bench.decide(run, by=ann)
    assert "You approved “Pay 50.0?”." in bob.press(bob.open(), "Approve").text
    assert repr(bench.run(run).state["approval_review"]["input"]) == repr(input)
    assert not bench.events(run, "gate_withdrawn")


def test_an_edit_is_shown_before_it_is_sent(bench, ann, bob):
    run = bench.start(staged(), {"amount": 50})
    bench.decide(run, by=ann)
    preview = bob.press(bob.open(), "Approve", {"Amount": "4000"})
    assert "Amount Was 50 Now 4000 The approval of ann will lapse. Board will have to sign too." in preview.text

    again = bob.press(preview, "Approve with these changes", {"Amount": "5000"})
    assert "Was 50 Now 5000" in again.text
    assert len(bench.events(run, "gate_voted")) == 1

    done = bob.press(again, "Approve with these changes")
    assert "starts again from its first stage" in done.text and "Asked anew, because bob changed amount" in done.text
    gate = bench.run(run).pending_gate
    assert (gate.prompt, gate.stage, gate.votes) == ("Pay 5000?", 0, [])


def test_without_a_form_only_what_differs_in_the_json_is_sent(admin, bench):
    run = bench.start(flows.sequence(flows.gate(show=["a", "b"])), {"a": 1, "b": "x"})
    preview = admin.press(admin.open(), "Approve", {"Input, as JSON": '{"a": 1, "b": "y", "note": "hi"}'})
    assert "No earlier approval lapses. The run then goes on" in preview.text
    assert (
        "You approved “Proceed?”, with your changes (B: y)." in admin.press(preview, "Approve with these changes").text
    )
    assert bench.run(run).state["approval_review"]["input"] == {"b": "y", "note": "hi"}


def test_a_stale_page_shows_the_new_values_and_keeps_only_what_was_typed(site, bench, ann):
    run, visitor = bench.start(staged(), {"amount": 50}), site.visitor("ann")
    stale = visitor.open()
    bench.decide(run, by=ann, input={"amount": 60})
    bench.decide(run, by=bench.user("bob", "finance"), input={"amount": 70})
    refused = visitor.press(stale, "Approve", {"Reason": "Fine by me", "Account": "DE89"})
    assert (refused.status, refused.code) == (409, "gate_closed")
    form = refused.form("Approve")
    assert [form["Amount"], form["Account"], form["Reason"]] == ["70", "DE89", "Fine by me"]
    assert bench.run(run).pending_gate.votes == []


def test_a_page_that_did_not_show_a_cosigners_value_does_not_sign_it(admin, bench, ann):
    gate = flows.gate(form=AMOUNT, approvers=flows.users("ann", "admin"), mode="all")
    run = bench.start(flows.sequence(gate, flows.put("pay", to="{account}")))
    stale = admin.open()
    bench.decide(run, by=ann, input={"account": "DE89"})
    refused = admin.press(stale, "Approve")
    assert (refused.code, refused.form("Approve")["Account"]) == ("gate_closed", "DE89")
    admin.press(refused, "Approve")
    assert bench.statuses(run)["review"] == "success"


@pytest.mark.parametrize("button", ["Approve", "Reject", "Cancel this run"])
def test_an_old_page_does_not_decide_the_next_gate(admin, bench, button):
    run = bench.start(flows.sequence(flows.gate("one"), flows.gate("two")))
    stale = admin.open()
    bench.decide(run)
    refused = admin.press(stale, button, {"Reason": "Keep this"})
    assert (refused.code, "Keep this" in refused.text) == ("gate_closed", True)
    assert "no longer open. Approved by admin, 2027-01-15 08:00 UTC" in refused.text
    assert bench.run(run).pending_gate.node_id == "two"


def test_the_requester_is_told_why_not_and_is_refused_all_the_same(admin, bench):
    run = bench.start(flows.sequence(flows.gate(allow_self_approval=False)))
    page = admin.open(ALL)
    assert "Approve" not in page.buttons and "You cannot approve this, because you asked for it" in page.text
    refused = admin.press(page, "Reject", {"verdict": "approve:approved"})
    assert (refused.status, refused.code, bench.run(run).status) == (403, "not_eligible", "paused")


def test_a_subject_needs_a_reason_and_is_signed_as_pinned(admin, bench):
    run = bench.start(flows.sequence(flows.gate(subject_binding=SUBJECT, form=AMOUNT)), {"sha": "abc"})
    refused = admin.press(admin.open(), "Approve", {"Amount": "7"})
    assert ("needs a reason" in refused.text, refused.form("Approve")["Amount"]) == (True, "7")
    admin.press(refused, "Approve", {"Reason": "Read it\ntwice"})
    (vote,) = bench.events(run, "gate_voted")
    assert (vote.data["subject"], vote.data["reason"]) == ({"type": "commit", "sha": "abc"}, "Read it\ntwice")
    assert vote.credential == admin.key.id


def test_a_rejection_has_its_own_outcomes_and_form(admin, bench):
    form = {"properties": {"feedback": {"type": "string"}}, "required": ["feedback"]}
    gate = flows.gate(form=AMOUNT, rejection_form=form, rejection_outcomes=["rejected", "rework"])
    run = bench.start(flows.flow([gate, flows.put("redo")], [flows.edge("review", "redo", "rework")]), {"amount": 1})
    refused = admin.press(admin.open(), "Reject: Rework")
    assert refused.code == "invalid_request" and "Feedback is required." in refused.text
    admin.press(refused, "Reject: Rework", {"Feedback": "Shorter", "Amount": "2"})
    record = bench.run(run).state["approval_review"]
    assert record == {"approved": False, "input": {"feedback": "Shorter"}, "outcome": "rework"}


def test_a_card_can_comment_reassign_and_cancel(admin, bench, ann, bob):
    run = bench.start(staged(), {"amount": 5})
    page = bob.press(bob.open(ALL), "Add comment", {"comment": "Which invoice?"})
    assert "bob commented" in page.text
    assert admin.open(f"/dashboard/runs/{run}").text.count("Which invoice?") == 2, "On the card and in the timeline"

    bench.user("cyd")
    typed = {"Whose place": "ann", "Goes to": "nobody", "Why": "Ann is ill"}
    refused = admin.press(admin.open(ALL), "Hand over the place", typed)
    assert refused.code == "invalid_request"
    page = admin.press(refused, "Hand over the place", {"Goes to": "cyd"})
    assert "Next: cyd" in page.text

    admin.press(page, "Cancel this run", {"Reason": "Paid by hand"})
    assert bench.events(run, "run_cancelled")[0].data == {"reason": "Paid by hand"}


def test_a_delegate_is_told_whose_place_they_fill(bench, ann, bob):
    delegations.add(bench.engine, ann, "bob", ends_at=bench.now + 60)
    bench.start(staged(), {"amount": 5})
    page = bob.open()
    assert "You sign in the place of ann" in page.text
    assert "Signed by bob for ann" in bob.press(page, "Approve").text


def test_an_external_gate_can_only_be_waived(admin, bench):
    run = bench.start(flows.sequence(flows.external()))
    page = admin.open(f"/dashboard/runs/{run}")
    assert not {"Approve", "Reject"} & set(page.buttons)
    assert "You waived “Green?”" in admin.press(page, "Waive this gate").text
    assert bench.run(run).status == "success"


def test_a_long_request_is_shown_whole(admin, bench):
    bench.start(flows.sequence(flows.gate(show=["text"])), {"text": "word " * 30_000 + "the end"})
    page = admin.open()
    assert "the end" in page.text and "Approve" in page.buttons
