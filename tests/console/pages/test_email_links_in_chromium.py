import pytest
from playwright.sync_api import expect

from support.flows import gate, put, roles, sequence
from support.surfaces.browser import PHONE, chromium, overflows, tab, violations

AMOUNT = {"type": "object", "properties": {"amount": {"type": "number", "maximum": 100}}}
REVIEW = gate(prompt="Refund {amount}?", show=["customer"], approvers=roles("finance"), form=AMOUNT)
REFUND = sequence(REVIEW, put("pay", paid="{amount}")), {"amount": 50, "customer": "Grace"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_from_the_email_to_a_decision_on_a_phone(browser, company):
    company.person("ann", "finance")
    with company.listening() as url, tab(browser, url, viewport=PHONE) as page:
        run = company.ask(*REFUND)
        page.set_content(company.mails("ann")[0]["html"])
        assert violations(page) == [] and not overflows(page)
        requests = []
        page.on("request", lambda request: requests.append(request))
        page.get_by_role("link", name="Approve or reject").click()
        expect(page.get_by_role("heading", name="Refund 50?")).to_be_visible()
        assert violations(page) == [] and not overflows(page)
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("You approved")).to_be_visible()
        assert violations(page) == []
        page.get_by_role("link", name="Sign in to see the run").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert requests and not any("/decide/" in each.headers.get("referer", "") for each in requests)
    assert company.votes(run) == [("ann", "approve")]


def test_an_edit_from_a_link_with_javascript_off(browser, company):
    company.person("ann", "finance")
    with company.listening() as url, tab(browser, url, java_script_enabled=False) as page:
        run = company.ask(*REFUND)
        page.goto(company.link("ann"))
        page.get_by_label("Amount").fill("60")
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("button", name="Approve with these changes").click()
        expect(page.get_by_text("You approved")).to_be_visible()
    company.work()
    assert company.run(run).state["paid"] == 60


def test_company_sign_in_leads_back_to_the_run(browser, company, provider):
    provider.account("s1", email="ann@example.com", email_verified=True, groups=["Finance team"])
    run = company.start(*REFUND)
    with company.listening() as url, tab(browser, url) as page:
        company.restart(**provider.register(url))
        page.goto(f"/dashboard/runs/{run}")
        page.get_by_role("link", name="Sign in with your company account").click()
        page.get_by_role("button", name="Deny").click()
        expect(page.get_by_role("alert")).to_contain_text("did not sign you in")
        assert violations(page) == []
        page.get_by_role("link", name="Sign in with your company account").click()
        page.get_by_placeholder("sub").fill("s1")
        page.get_by_role("button", name="Authorize").click()
        expect(page).to_have_url(f"{url}/dashboard/runs/{run}")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("You approved")).to_be_visible()
    [vote] = company.events(run, "gate_voted")
    assert (vote.actor, vote.credential) == ("ann@example.com", "oidc:s1")
