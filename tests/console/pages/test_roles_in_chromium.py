"""A requester, an auditor, an admin, an author and a manager, each at their own task, in a browser and on a fleet."""

import csv
import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support import flows
from support.servers.fleets import Fleet
from support.surfaces.browser import PHONE, chromium, overflows, tab, violations
from support.waiting import wait_until

ROLES = {"rita": ["operator"], "aldo": ["auditor"], "ann": ["finance"], "bob": ["finance"], "root": ["admin"]}
EXPENSE = flows.sequence(
    flows.put("check", checked=True),
    flows.gate(prompt="Pay {amount}?", approvers=flows.roles("finance")) | {"label": "Finance review"},
    name="Expense",
    title="{what}",
)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Three expenses: rita's taxi was rejected by ann, root's desk approved by bob, and root's chair is open."""
    with Fleet(tmp_path_factory.mktemp("roles")) as fleet:
        fleet.worker("--concurrency", "1"), fleet.beat()
        api = fleet.api
        api.tokens = {name: api.add_user(name, *roles) for name, roles in ROLES.items()}
        api.call("POST", "/api/workflows", EXPENSE)
        for what, by, signer, decision in [
            ("Taxi to the airport", "rita", "ann", {"approved": False, "reason": "No receipt"}),
            ("Desk", "root", "bob", {"approved": True}),
            ("Chair", "root", None, None),
        ]:
            input = {"input": {"what": what, "amount": 80}}
            run = api.wait(api.call("POST", "/api/workflows/expense/runs", input, api.tokens[by])["id"], "paused")
            if signer:
                api.call("POST", f"/api/runs/{run['id']}/approve", decision, api.tokens[signer])
        yield api


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def signed_in(browser, api):
    @contextmanager
    def opened(name, path="/dashboard", **options):
        with tab(browser, api.url, **options) as page:
            page.goto(path)
            sign_in(page, api.tokens[name])
            yield page

    return opened


def sign_in(page, token):
    page.get_by_label("API key").fill(token)
    button(page, "Sign in with the key").click()
    page.wait_for_selector("[data-user]")
    page.wait_for_load_state()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def is_usable(page):
    return (violations(page), overflows(page)) == ([], False)


def test_a_requester_finds_their_run_and_why_it_was_refused(signed_in):
    with signed_in("rita", viewport=PHONE, color_scheme="dark") as page:
        follow(page, "Runs")
        follow(page, "Mine")
        expect(page.locator("[data-run]")).to_contain_text(["Rejected by ann: No receipt"])
        expect(page.locator("[data-run]")).to_have_count(1)
        assert is_usable(page)
        follow(page, "Taxi to the airport")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Rejected")
        expect(page.locator("#outcome")).to_contain_text("No receipt")


def test_an_auditor_downloads_what_one_user_decided(signed_in):
    with signed_in("aldo") as page:
        follow(page, "Audit")
        page.get_by_label("Decided by").fill("Ann")
        button(page, "Filter").click()
        expect(page.locator("tbody tr")).to_have_text([re.compile(r"ann rejected review\s+No receipt")])
        with page.expect_download() as download:
            button(page, "Download the decisions as CSV").click()
        rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        assert [(row["person"], row["reason"]) for row in rows] == [("ann", "No receipt")]


def test_a_manager_sees_where_requests_wait(signed_in):
    with signed_in("aldo", "/dashboard/insights?workflow_id=expense") as page:
        expect(page.locator(".figures dd")).to_have_text(["1", "1", "1", "0"])
        expect(page.get_by_role("figure", name="Waiting for them").locator("li")).to_contain_text(["ann", "bob"])
        assert is_usable(page)
        page.get_by_role("row", name="Finance review").get_by_role("link").click()
        expect(page.locator("#requests")).to_contain_text("Chair")


def test_an_admin_sees_what_a_leaver_strands_and_hands_it_on(signed_in, api):
    api.add_user("leopold", "legal")
    legal = {"name": "Legal", "approvers": flows.users("leopold")}
    later = api.run(flows.sequence(flows.gate(stages=[{"approvers": flows.users("ann")}, legal]), name="Lease"))
    api.run(flows.sequence(flows.gate(prompt="Sign the NDA?", stages=[legal]), name="NDA"))
    with signed_in("root", "/dashboard/admin/users") as page:
        page.get_by_label("Find a user").fill("opol")
        page.keyboard.press("Enter")
        page.get_by_text("Disable…").click()
        expect(page.locator(".drawer-body")).to_contain_text("This strands 2 open requests")
        button(page, "Disable leopold").click()
        expect(page.locator("#requests")).to_contain_text("asks them later, in Legal")
        assert is_usable(page)
        page.goto(f"/dashboard/runs/{later['id']}")
        expect(page.get_by_label("Whose place")).to_have_value("leopold")

        wait_until(lambda: api.call("GET", "/api/approvals?stalled=true")["items"])
        page.goto("/dashboard/admin/stalled")
        expect(page.locator("tbody tr")).to_contain_text(["Sign the NDA?"])
        follow(page, "leopold")
        page.get_by_label("Hand their place to").fill("bob")
        page.get_by_label("Why").fill("Left in May")
        button(page, "Reassign the ticked requests").dblclick()
        expect(page.get_by_role("status")).to_contain_text("The place of leopold on 2 requests went to bob")
        page.goto(f"/dashboard/runs/{later['id']}")
        expect(page.get_by_role("list", name="Stages")).to_contain_text("Then: bob")


def test_an_author_compares_two_versions(signed_in, api):
    gate = flows.gate(approvers=flows.roles("finance"), min_approvals=2)
    api.call("POST", "/api/workflows", flows.sequence(gate, flows.put("pay"), name="Payout"))
    gate["config"]["min_approvals"] = 1
    api.call("POST", "/api/workflows", flows.sequence(gate, flows.put("send"), name="Payout"))
    with signed_in("root", "/dashboard/workflows/payout") as page:
        follow(page, "Compare versions")
        policy, whole = page.get_by_role("region", name="Who decides"), page.get_by_role("region", name="The document")
        expect(policy.locator(".removed")).to_contain_text("approvals from 2 different people")
        expect(policy.locator(".added")).to_contain_text("one approval from the role finance")
        changes = ["Node reviewChanged", "Node sendAdded", "EdgesChanged", "Node payRemoved"]
        expect(whole.locator("summary")).to_have_text(changes)
        assert is_usable(page)


def test_what_was_typed_comes_back_after_signing_in_again(signed_in, api):
    with signed_in("ann", "/dashboard/delegations") as page:
        page.get_by_label("Delegate", exact=True).fill("bob")
        page.get_by_label("Until").fill("2099-01-02T03:00")
        page.context.clear_cookies()
        button(page, "Delegate").click()
        sign_in(page, api.tokens["ann"])
        expect(page.get_by_label("Until")).to_have_value("2099-01-02T03:00")
        button(page, "Delegate").click()
        expect(page.get_by_role("status")).to_contain_text("bob is your delegate")


def test_a_click_on_a_node_keeps_the_zoom_and_an_erased_run_leaves_every_open_tab(signed_in, api):
    run = api.run(flows.sequence(*(flows.node(f"n{n}", "merge") for n in range(40)), name="Secret"), until="success")
    with signed_in("root", f"/dashboard/runs/{run['id']}") as page:
        button(page, "Zoom in").click()
        width = page.locator("#picture").get_attribute("width")
        page.locator("#node-n35").click()
        expect(page.locator("#steps .step[open]")).to_contain_text(["n35"])
        expect(page.locator("#steps .step")).to_be_in_viewport()
        expect(page.locator(".node.chosen")).to_be_in_viewport()
        assert page.locator("#picture").get_attribute("width") == width

        listing = page.context.new_page()
        listing.goto("/dashboard/runs")
        expect(listing.locator("tbody")).to_contain_text("Secret")
        api.call("POST", f"/api/runs/{run['id']}/erase", {})
        expect(listing.locator("tbody")).not_to_contain_text("Secret")
        expect(page).to_have_title("Not found · Orchestrator")
