"""The console in a real browser, against `orchestrator dev --examples`."""

import re

import pytest
from playwright.sync_api import expect

from support import flows
from support.servers.processes import Dev
from support.surfaces.browser import PHONE, act_as, chromium, overflows, tab, violations


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("console"), "--examples") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, dev):
    with tab(browser, dev.url) as opened:
        yield opened


@pytest.fixture(autouse=True)
def empty_inbox(dev):
    for run in dev.call("GET", "/api/runs?status=paused")["items"]:
        dev.call("POST", f"/api/runs/{run['id']}/cancel", {})


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, text):
    return page.get_by_role("article").filter(has_text=text)


def without_refreshes(page):
    """Opens an inbox that does not learn of changes."""
    page.route("**/dashboard?open=*", lambda route: route.abort())
    page.goto("/dashboard")


def test_triage_from_its_form_to_its_edited_reply(page, dev):
    page.goto("/")
    page.get_by_role("link", name="start a workflow").click()
    page.get_by_role("link", name="Support triage", exact=True).click()
    page.get_by_label("Ticket").fill("Charged twice\n")
    button(page, "Start the run").click()
    expect(page.locator(".node.waiting")).to_contain_text("Review the reply")
    expect(card(page, "Send this reply")).to_contain_text("Thanks for writing about 'Charged twice'")

    page.get_by_label("Edited reply").fill("Sorry.\nIt is refunded.")
    button(page, "Approve").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Success")
    expect(page.locator(".node.success", has_text="Send the edited reply")).to_have_count(1)
    button(page, "Dismiss").click()
    expect(page.get_by_role("article")).to_have_count(0)
    run = dev.call("GET", f"/api/runs/{page.url.rpartition('/')[2]}")
    assert run["output"]["notification"]["text"] == "Sorry.\nIt is refunded."


def test_three_users_sign_a_refund_and_an_edit_sends_it_round_again(page, dev):
    run = dev.run("refund", {"amount": 250, "country": "DE"})
    act_as(page, "lead")
    button(page, "Approve").click()
    expect(page.locator("#view-mine")).to_have_text("Waiting for you 0")

    page.set_viewport_size(PHONE)
    act_as(page, "finance-1")
    expect(page.get_by_role("list", name="Stages")).to_contain_text("Signed by lead")
    page.get_by_role("textbox", name="amount").fill("200")
    button(page, "Approve").click()
    expect(page.locator(".preview")).to_contain_text("The approval of lead will lapse")
    expect(page.locator(".preview")).to_be_focused()
    expect(button(page, "Approve with these changes")).to_be_in_viewport(ratio=1)
    assert violations(page) == []
    button(page, "Approve with these changes").click()
    expect(page.get_by_role("status")).to_contain_text("starts again")

    for user in ("lead", "finance-1", "legal"):
        act_as(page, user)
        button(card(page, "Refund 200"), "Approve").click()
        expect(page.get_by_role("status")).to_contain_text("You approved")
    assert dev.wait(run["id"], "success")["output"]["refunded"] == 200


def test_a_stale_card_decides_nothing_and_comes_back_as_it_is_now_with_what_was_typed(page, dev):
    gate = flows.gate(prompt="Pay {amount}?", show=["amount"], min_approvals=2, approvers=flows.users("local", "legal"))
    run = dev.run(flows.sequence(gate, name="Two signers"), {"amount": 50})
    without_refreshes(page)
    page.get_by_label("Reason").fill("Half a thought")
    token = dev.call("POST", "/api/users/legal/keys", {})["token"]
    dev.call("POST", f"/api/runs/{run['id']}/approve", {"approved": True, "input": {"amount": 5000}}, token)
    button(card(page, "Pay 50?"), "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("changed after your page showed it")
    expect(card(page, "Pay 5000?").get_by_label("Reason")).to_have_value("Half a thought")
    assert violations(page) == []
    assert dev.wait(run["id"], "paused")["pending_gate"]["approvals"] == 1

    button(card(page, "Pay 5000?"), "Approve").click()
    assert dev.wait(run["id"], "success")["output"]["approval_review"]["input"] == {"amount": 5000}


def test_a_card_that_closes_under_typing_keeps_the_text_and_a_comment_keeps_it_too(page, dev):
    run = dev.run("support-triage", {"ticket": "Slow"})
    page.goto("/dashboard")
    page.get_by_label("Edited reply").fill("A long answer")
    page.get_by_text("Comment", exact=True).click()
    page.get_by_label("Ask or answer").fill("Which order?")
    button(page, "Add comment").dblclick()
    expect(page.locator(".remarks li")).to_contain_text(["Which order?"])
    dev.call("POST", f"/api/runs/{run['id']}/approve", {"approved": False})
    expect(page.get_by_role("article")).to_contain_text("Rejected by local")
    expect(page.locator(".remarks li")).to_have_count(1)
    expect(page.get_by_label("Edited reply")).to_have_value("A long answer")
    button(page, "Next request").click()
    expect(page.get_by_role("main")).to_contain_text("Nothing waits for you")


def test_deciding_needs_no_javascript_and_an_untouched_form_is_no_edit(browser, dev):
    input = {"text": "\none\r\ntwo\r", "padded": " a ", "amount": 50.0, "large": 10**30, "sure": True, "list": [1.0]}
    form = {"properties": {key: {} for key in input}}
    run = dev.run(flows.sequence(flows.gate(show=list(input), form=form), name="Untouched"), input)
    with tab(browser, dev.url, java_script_enabled=False, viewport=PHONE) as page:
        page.goto("/dashboard")
        page.get_by_role("textbox", name="Amount").fill("fifty")
        button(page, "Approve").click()
        expect(page.get_by_role("alert")).to_contain_text("Amount must be a number")
        page.get_by_role("textbox", name="Amount").fill("50")
        button(page, "Approve").click()
        expect(page.get_by_role("status")).to_contain_text("You approved")
    assert repr(dev.wait(run["id"], "success")["output"]["approval_review"]["input"]) == repr(input)


def test_the_keyboard_alone_rejects_and_enter_in_a_field_approves_nothing(page, dev):
    run = dev.run("refund", {"amount": 30, "country": "US"})
    act_as(page, "lead")
    for key in ("o", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("textbox", name="amount")).to_be_focused()
    for key in ("Enter", "Tab", "N", "o", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_contain_text("You rejected")
    expect(button(page, "Next request")).to_be_focused()
    events = dev.call("GET", f"/api/runs/{run['id']}/events")["items"]
    assert [(e["data"]["approved"], e["data"]["reason"]) for e in events if e["kind"] == "gate_voted"] == [
        (False, "No")
    ]


def test_times_are_in_the_readers_zone(browser, dev):
    with tab(browser, dev.url, timezone_id="Asia/Tokyo") as page:
        page.goto("/dashboard/delegations")
        page.get_by_label("Delegate", exact=True).fill("legal")
        page.get_by_label("Until").fill("2099-01-02T03:00")
        button(page, "Delegate").click()
        expect(page.locator("time").last).to_have_text(re.compile(r"2 Jan 2099.* 0?3:00"))
        assert dev.call("GET", "/api/delegations")["items"][0]["ends_at"] == "2099-01-01T18:00:00Z"
        button(page, "End").click()
        expect(page.get_by_role("status")).to_contain_text("has ended")


def test_a_graph_of_a_thousand_nodes_opens_where_the_run_is_and_can_be_searched(page, dev):
    merges = [flows.node(f"n{n}", "merge") for n in range(999)]
    run = dev.run(flows.sequence(*merges[:700], flows.gate(), *merges[700:], name="Long"))
    page.goto(f"/dashboard/runs/{run['id']}#progress")
    expect(page.locator(".node")).to_have_count(1000)
    expect(page.locator(".node.waiting")).to_be_in_viewport()
    page.get_by_label("Find a node").fill("n345")
    page.keyboard.press("Enter")
    expect(page.locator("#node-n345")).to_be_in_viewport()
    page.locator("#node-n346").click()
    expect(page.locator("#steps .step")).to_contain_text(["n346"])
    dev.call("POST", f"/api/runs/{run['id']}/approve", {"approved": True})
    expect(page.locator(".node.success")).to_have_count(1000)


@pytest.mark.parametrize("options", [{}, {"viewport": PHONE, "color_scheme": "dark"}], ids=["wide light", "phone dark"])
def test_every_page_is_accessible_and_fits(browser, dev, options):
    dev.run("support-triage", {"ticket": "x" * 300})
    dev.run("payout", {"amount": 12000, "payee": "Example Ltd"})
    lines = [{"item": "y" * 80, "quantity": 2, "unit_price": 1899.5, "cost_centre": "Research"}]
    dev.run(flows.sequence(flows.gate(show=["lines"]), name="Purchase"), {"lines": lines})
    dev.call("POST", "/api/users/lead/keys", {})
    merge = dev.run("merge-authorisation", {"repository": "example/app", "pull_number": 42})
    failed = dev.run(flows.sequence(flows.put("a", rows=[{"b": 1}]), flows.tool("b", "unknown")), until="failed")
    paths = ["", "/runs", f"/runs/{merge['id']}", f"/runs/{failed['id']}", "/workflows", "/workflows/refund"]
    paths += [f"/admin/{each}" for each in ("users", "users/lead", "audit", "dead-letters", "alerts", "queues")]
    with tab(browser, dev.url, **options) as page:
        for path in [*paths, "/delegations", "/sign-in", "/nowhere"]:
            page.goto(f"/dashboard{path}")
            page.evaluate("document.querySelectorAll('main details').forEach((each) => (each.open = true))")
            assert (violations(page), overflows(page)) == ([], False), path
