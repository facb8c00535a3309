"""The inbox's list, deciding several, and forms that are sent twice, with no JavaScript."""

import pytest

from orchestrator.console.pages import inbox
from orchestrator.engine.commands import runs
from support import flows
from support.surfaces.pages import Site


@pytest.fixture
def site(company):
    return Site(company, url="https://approvals.example.com")


@pytest.fixture
def bench(company):
    return company


def pay(bench, amount, **config):
    show = [{"key": "amount", "as": "money", "currency": "EUR"}]
    return bench.start(flows.sequence(flows.gate(prompt="Pay {amount}?", show=show, **config)), {"amount": amount})


def batch(visitor, bench, started):
    picks = [f"{bench.run(run).pending_gate.activation_id}:0" for run in started]
    return visitor.open("/dashboard/batch", params={"pick": picks})


def test_counts_are_true_across_pages_and_an_emptied_last_page_leads_back(admin, bench, monkeypatch):
    monkeypatch.setattr(inbox, "_PAGE", 3)
    started = [pay(bench, amount) for amount in range(1, 5)]
    second = admin.open(admin.open().link("Next page"))
    assert "Waiting for you 4 All open 4" in second.text and "Pay 3?" not in second.text
    done = admin.press(second, "Approve")
    assert bench.run(started[3]).status == "success" and "You approved “Pay 4?”" in done.text
    assert "Waiting for you 3" in done.text and "Pay 1?" in done.text and "Nothing waits" not in done.text
    assert "This request has closed" in done.text and "Approve" not in done.buttons


def test_filters_are_in_the_address_and_days_are_the_readers(admin, bench):
    pay(bench, 1)  # At 08:00 UTC on 15 January, which is still the 14th in Honolulu.
    assert "1 found" in admin.open("/dashboard?until=2027-01-14&zone=Pacific/Honolulu&requested_by=admin").text
    nothing = admin.open("/dashboard?until=2027-01-14&workflow_id=flow").text
    assert "No request matches" in nothing and "Waiting for you 1" in nothing and "Nothing waits" not in nothing


def test_a_batch_leaves_out_what_needs_a_look_of_its_own_and_says_why(admin, bench):
    asks = {"properties": {"sure": {"const": True}}, "required": ["sure"]}
    configs = [{"allow_bulk": False}, {"form": asks}, {"allowed_outcomes": ["a", "b"]}, {"exclude": ["admin"]}]
    configs += [{"subject_binding": {"type": "sum", "of": {"from_state": "amount"}}}]
    others = [pay(bench, 5, **config) for config in configs]
    routine = pay(bench, 7, form={"properties": {"centre": {"default": "Sales"}}})
    page = batch(admin, bench, [*others, routine])
    for said in ("5 left out", "by itself", "needs your answer", "make a choice", "excluded", "fills in Centre Sales"):
        assert said in page.text
    assert "You approved 1 request." in admin.press(page, "Approve 1").text
    assert bench.run(routine).state["centre"] == "Sales" and not any(map(bench.votes, others))


def test_a_batch_signs_nothing_that_changed_or_closed_after_its_page(admin, bench):
    bob = bench.user("bob", "approver")
    edited = pay(bench, 5, approvers=flows.users("admin", "bob"), mode="all")
    closed, routine = pay(bench, 6), pay(bench, 7)
    page = batch(admin, bench, [edited, closed, routine])
    assert "Amount, total of 3 €18.00" in page.text
    bench.decide(edited, by=bob, input={"amount": 50_000})
    bench.decide(closed, "reject", by=bob)
    result = admin.press(page, "Approve 3", {"reason": "Routine"})
    for said in ("2 of 3 left undecided", "You approved 1 request.", "changed after", "Rejected by bob", "Routine"):
        assert said in result.text
    assert [bench.votes(run)[-1][0] for run in (edited, closed, routine)] == ["bob", "bob", "admin"]


def test_a_made_up_batch_form_cannot_pass_a_gate_that_forbids_it(admin, bench):
    run = pay(bench, 5, allow_bulk=False)
    card, page = admin.open().form("Approve").fields, batch(admin, bench, [pay(bench, 6)])
    token = f"{card['activation_id']}:0:{card['shown']}:review:admin"
    assert "by itself" in admin.press(page, "Approve 1", {"request-1": token, "request-2": "nonsense"}).text
    assert bench.votes(run) == []


def test_a_batch_that_is_sent_twice_counts_once(admin, bench):
    started = [pay(bench, 5), pay(bench, 6)]
    page = batch(admin, bench, started)
    assert "You rejected 2 requests." in admin.press(page, "Reject 2").text
    assert "You had already rejected 2 requests" in admin.press(page, "Reject 2").text
    assert [bench.votes(run) for run in started] == [[("admin", "reject")]] * 2


@pytest.mark.parametrize(
    ("button", "typed", "kind"),
    [
        ("Approve", {}, "gate_voted"),
        ("Reject", {"Reason": "No"}, "gate_voted"),
        ("Add comment", {"comment": "Why?"}, "gate_commented"),
        ("Hand over the place", {"leaver": "bob", "heir": "Cy", "why": "Ill"}, "gate_reassigned"),
        ("Cancel this run", {}, "run_cancelled"),
    ],
)
@pytest.mark.parametrize("mode", ["any", "all"])
def test_a_cards_form_that_is_sent_twice_is_done_once_and_says_so(admin, bench, button, typed, kind, mode):
    bench.user("bob"), bench.user("cy")
    run = pay(bench, 5, approvers=flows.users("admin", "bob"), mode=mode)
    page = admin.open()
    admin.press(page, button, typed)
    again = admin.press(page, button, typed)
    assert (again.status, again.code, "already" in again.text, len(bench.events(run, kind))) == (200, None, True, 1)


def test_another_answer_from_the_same_page_is_not_called_a_repeat(admin, bench):
    pay(bench, 5)
    page = admin.open()
    admin.press(page, "Approve")
    assert admin.press(page, "Reject").code == "gate_closed"


def test_a_closed_request_says_who_withdrew_it_and_only_to_those_who_see_it(site, admin, bench):
    run = pay(bench, 5)
    address = f"/dashboard/endings?of={bench.run(run).pending_gate.activation_id}:0:1"
    assert admin.open(address).text == ""
    runs.cancel(bench.engine, bench.admin, run)
    bench.user("out", "staff")
    assert admin.open(address).text == "Withdrawn: admin cancelled the run."
    assert site.visitor("out").open(address).text == "This request is no longer available to you."
