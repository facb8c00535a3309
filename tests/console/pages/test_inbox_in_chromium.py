"""A reviewer's day in a real browser: nothing moves under the pointer, and sixty requests are easy to get through."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from orchestrator.engine.commands import decisions, erasing, runs
from orchestrator.engine.identity import api_keys
from support import flows
from support.surfaces.browser import PHONE, WIDE, chromium, overflows, tab, violations

AMOUNT = {"key": "amount", "as": "money", "currency": "EUR"}
TOUCH = {"viewport": PHONE, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}
SCREENS = pytest.mark.parametrize("screen", [{"viewport": WIDE}, TOUCH], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, company):
    """Opens a page as ann. She and bob are approvers."""
    company.ann, company.bob = company.user("ann", "approver"), company.user("bob", "approver")
    company.token = api_keys.create(company.engine, company.admin, "ann", None).token

    @contextmanager
    def opened(path="/dashboard", **options):
        with company.listening() as url, tab(browser, url, **options) as page:
            page.clock.install(time=company.now)
            sign_in(page, company.token, path)
            yield page

    return opened


def sign_in(page, token, path="/dashboard"):
    page.goto(f"/dashboard/sign-in?next={path}")
    page.get_by_label("API key").fill(token)
    button(page, "Sign in with the key").click()
    page.wait_for_selector("[data-user]")
    page.wait_for_load_state()


def refresh(page):
    """Skips the wait for the page's next look at the server."""
    page.clock.fast_forward(3000)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def rows(page):
    return page.locator("#requests > [data-item]")


def pay(company, amount, **config):
    return company.start(
        flows.sequence(flows.gate(prompt="Pay {amount}?", show=[AMOUNT], **config)), {"amount": amount}
    )


def places(page):
    """Of every card, row and button that sends a form."""
    return page.evaluate(
        """[...document.querySelectorAll('[data-item], [data-card] form button')]
        .map((each) => JSON.stringify(each.getBoundingClientRect()))"""
    )


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def press_at(page, screen, point):
    page.clock.fast_forward(1000)
    (page.touchscreen.tap if screen.get("has_touch") else page.mouse.click)(*point)


@SCREENS
def test_a_request_that_a_colleague_decides_stays_in_place_and_a_late_click_signs_nothing(company, visit, screen):
    small, large = pay(company, 10), pay(company, 99_999)
    with visit(**screen) as page:
        aim, before = middle(button(page, "Approve")), places(page)
        company.decide(small, by=company.bob)
        refresh(page)
        expect(page.get_by_role("article")).to_contain_text("Approved by bob")
        expect(rows(page).first).to_contain_text("Approved by bob")
        expect(page.locator("#view-mine .count")).to_have_text("1")
        assert places(page) == before
        expect(button(page, "Approve")).to_be_disabled()
        press_at(page, screen, aim)
        assert violations(page) == []
    assert company.votes(large) == []


@SCREENS
def test_new_requests_wait_behind_a_count_and_the_click_reaches_what_it_was_aimed_at(company, visit, screen):
    small = pay(company, 10)
    with visit(**screen) as page:
        aim, before = middle(button(page, "Approve")), places(page)
        urgent = [pay(company, 99_999, deadline_seconds=600) for _ in range(3)]
        decisions.comment(company.engine, company.bob, small, "A remark would push the buttons down.")
        refresh(page)
        expect(button(page, "3 new")).to_be_in_viewport()
        assert places(page) == before
        press_at(page, screen, aim)
        expect(page.get_by_role("status")).to_contain_text("You approved “Pay 10?”")
        # The second half of a double click.
        press_at(page, screen, aim)
        button(page, "3 new").click()
        expect(rows(page)).to_contain_text(["Pay 99999?"] * 3)
    assert [company.votes(run) for run in [small, *urgent]] == [[("ann", "approve")], [], [], []]


@SCREENS
def test_on_a_runs_page_the_next_gate_does_not_take_the_place_of_the_last(company, visit, screen):
    run = company.start(flows.sequence(flows.gate("one", prompt="Order it?"), flows.gate("two", prompt="Pay for it?")))
    with visit(f"/dashboard/runs/{run}", **screen) as page:
        aim, before = middle(button(page, "Approve")), places(page)
        company.decide(run, by=company.bob)
        refresh(page)
        expect(button(page, "1 new")).to_be_visible()
        assert places(page) == before
        press_at(page, screen, aim)
        assert company.votes(run) == [("bob", "approve")]
        button(page, "1 new").click()
        expect(page.locator(".prompt")).to_have_text(["Pay for it?"])


def test_the_list_of_runs_keeps_its_rows_and_an_erased_run_leaves_the_screen(company, visit):
    first = pay(company, 10)
    with visit("/dashboard/runs") as page:
        pay(company, 20)
        runs.cancel(company.engine, company.admin, first)
        refresh(page)
        expect(button(page, "1 new")).to_be_visible()
        expect(page.locator("tbody tr")).to_contain_text(["Cancelled"])
        page.locator("tbody a").click()
        page.wait_for_selector("#timeline")
        page.wait_for_load_state()
        erasing.erase(company.engine, company.admin, first)
        refresh(page)
        expect(page.get_by_role("heading", level=1)).to_have_text("Not found")


def test_an_erased_request_is_blanked_but_keeps_its_place(company, visit):
    run = pay(company, 4711)
    with visit() as page:
        size = page.get_by_role("article").bounding_box()
        runs.cancel(company.engine, company.admin, run)
        erasing.erase(company.engine, company.admin, run)
        refresh(page)
        expect(page.get_by_role("article")).to_contain_text("no longer available")
        expect(page.get_by_role("main")).not_to_contain_text("711")
        assert page.get_by_role("article").bounding_box() == size


def test_a_changed_request_shows_its_old_value_and_keeps_what_was_typed_but_not_the_tick(company, visit):
    form = {"properties": {"amount": {"type": "number"}, "sure": {"const": True}}, "required": ["sure"]}
    run = pay(company, 900, form=form, min_approvals=2, approvers=flows.users("ann", "bob"))
    with visit() as page:
        page.get_by_label("Reason").fill("Half a thought")
        button(page, "Approve").click()
        expect(page.get_by_role("alert")).to_have_text("Sure must be ticked.")
        page.get_by_label("Sure").check()
        company.decide(run, by=company.bob, input={"amount": 90, "sure": True})
        refresh(page)
        expect(page.get_by_role("article")).to_contain_text("bob changed the request")
        button(page, "Show it as it is now").click()
        expect(page.locator(".shown").first).to_contain_text("€90.00 was €900.00")
        expect(page.get_by_label("Reason")).to_have_value("Half a thought")
        expect(page.get_by_label("Sure")).not_to_be_checked()

        page.get_by_label("Sure").check()
        page.get_by_role("textbox", name="Amount").fill("80")
        button(page, "Approve").click()
        button(page, "Approve with these changes").click()
        expect(page.get_by_role("status")).to_contain_text("You approved “Pay 80?”")
        expect(page.get_by_text("Nothing has been sent yet")).to_be_hidden()


def test_what_was_typed_survives_moving_on_and_an_ended_session(company, visit):
    first, _ = pay(company, 10), pay(company, 20)
    with visit() as page:
        page.get_by_label("Reason").press_sequentially("just ok/x")
        for key, prompt in [("Escape", "Pay 10?"), ("j", "Pay 20?"), ("k", "Pay 10?")]:
            page.keyboard.press(key)
            expect(page.locator(".prompt")).to_have_text(prompt)
        page.context.clear_cookies()
        button(page, "Approve").click()
        expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
        token = page.locator("[data-card] [name=csrf]").first
        old = token.input_value()
        sign_in(page.context.new_page(), company.token)
        refresh(page)
        expect(token).not_to_have_value(old)
        button(page, "Approve").click()
        expect(page.get_by_role("status")).to_contain_text("You approved")
        page.keyboard.press("Enter")
        expect(page.locator(".prompt")).to_have_text("Pay 20?")
    assert company.events(first, "gate_voted")[0].data["reason"] == "just ok/x"


def sixty_invoices(company):
    gate = flows.gate(prompt="Pay {vendor}?", show=[AMOUNT])
    workflow = company.save(flows.sequence(gate) | {"title": "INV-{number} from {vendor}"})
    inputs = [{"number": 4700 + n, "vendor": "Müller" if n % 20 else "Acme", "amount": 100.1} for n in range(60)]
    return workflow, [company.start(workflow, each) for each in inputs]


def test_a_reviewer_finds_one_among_sixty_and_clears_the_routine_ones(company, visit):
    workflow, started = sixty_invoices(company)
    with visit() as page:
        expect(page.locator("#view-mine")).to_have_text("Waiting for you 60")
        for query, found in [("4711 muller", ["INV-4711"]), ("ACME", ["INV-4700", "INV-4720", "INV-4740"])]:
            page.keyboard.press("/")
            page.keyboard.type(query)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            expect(rows(page)).to_contain_text(found)
            expect(rows(page)).to_have_count(len(found))
        assert page.url.endswith("/dashboard?q=ACME")
        for key in "xjjx":
            page.keyboard.press(key)
        expect(button(page, "Review 2 selected")).to_be_enabled()
        page.keyboard.press("r")
        expect(page.locator(".batch h2")).to_have_text(["INV-4700 from Acme", "INV-4740 from Acme"])
        expect(page.locator(".totals")).to_contain_text("€200.20")
        assert violations(page) == []
        late = company.start(workflow, {"number": 1, "vendor": "Acme", "amount": 99_999})
        button(page, "Approve 2").click()
        expect(page.get_by_role("status")).to_have_text("You approved 2 requests.")
        expect(rows(page)).to_contain_text(["INV-4720", "INV-1 "])
    assert [run for run in [*started, late] if company.votes(run)] == [started[0], started[40]]


def test_finding_and_deciding_several_need_no_javascript(company, browser):
    _, started = sixty_invoices(company)
    token = api_keys.create(company.engine, company.admin, "admin", None).token
    with company.listening() as url, tab(browser, url, java_script_enabled=False, viewport=PHONE) as page:
        sign_in(page, token)
        page.get_by_role("searchbox").fill("acme")
        button(page, "Search").click()
        page.get_by_role("link", name="INV-4720").click()
        expect(page.get_by_role("article")).to_contain_text("INV-4720")
        page.get_by_label("Select INV-4740").check()
        button(page, "Review selected").click()
        button(page, "Approve 1").click()
        expect(page.locator("#matching")).to_contain_text("2 found")
    assert [run for run in started if company.votes(run)] == [started[40]]


@SCREENS
def test_a_reviewer_sees_the_amount_the_diff_and_the_lines_and_chooses_several(company, visit, screen):
    show = [AMOUNT, {"key": "patch", "as": "diff"}, {"key": "note", "as": "markdown"}, "lines"]
    form = {"properties": {"regions": {"type": "array", "items": {"enum": ["EU", "US", "Asia"]}}}}
    given = {
        "amount": 1250.5,
        "patch": "--- a/limits.py\n+++ b/limits.py\n@@ -1 +1 @@\n-MOST = 5\n+MOST = 50" + " # long" * 30,
        "note": "# Why\n**Urgent**: [the order](https://example.com/7) ![x](https://example.com/x.png)\n\n|a|\n|-:|\n|1|",
        "lines": [{"item": "Pallets " * 9, "quantity": 2, "price": 625.25, "centre": "Research", "tax": "none"}],
        "account": "DE89\u202e1234",
    }
    run = company.start(flows.sequence(flows.gate(show=show, form=form)), given)
    with visit(locale="de-DE", **screen) as page:
        card = page.get_by_role("article")
        expect(card.locator(".money")).to_have_text("1.250,50 €")
        expect(card.locator(".diff summary")).to_contain_text("limits.py +1 −1")
        expect(card.locator(".markdown")).to_contain_text("Urgent: the order (https://example.com/7)")
        expect(card.get_by_role("cell", name="625,25")).to_be_visible()
        card.get_by_text("1 more value").click()
        expect(card.get_by_text("DE89⟨U+202E⟩1234")).to_be_visible()
        assert (violations(page), overflows(page), card.locator("img").count()) == ([], False, 0)
        for region in ("Asia", "EU"):
            card.get_by_role("group", name="Regions").get_by_label(region).check()
        button(page, "Approve").click()
        expect(page.get_by_role("status")).to_contain_text("You approved")
    assert company.run(run).state["regions"] == ["EU", "Asia"]
