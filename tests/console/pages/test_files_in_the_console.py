"""Files on the card, in forms, behind an email's link, and in messages."""

import io

import pytest
from playwright.sync_api import expect

from orchestrator.engine.files import downloads, uploads
from orchestrator.engine.identity import api_keys
from orchestrator_client import limits
from support import flows, sample_files
from support.outside import slack
from support.surfaces.browser import PHONE, chromium, overflows, tab, violations
from support.surfaces.pages import Page, Site, Visitor

PDF = sample_files.pdf("Invoice 4711 from Acme", "Total: EUR 1,250.50")
PAGE = b"<script>document.title = 'ran'</script>"
PROOF = {"type": "object", "required": ["proof"], "properties": {"proof": {"format": "file"}, "price": {"maximum": 9}}}


def upload(bench, name, data):
    return uploads.begin(bench.engine, bench.admin, name).read_from(io.BytesIO(data))


def contents(bench, run_id, file):
    return b"".join(downloads.chunks(bench.engine, downloads.find(bench.engine, bench.admin, run_id, file["$file"])))


def attach(visitor, page, button, label, *chosen, **typed):
    form = page.form(button)
    files = [(form.names[label], each) for each in chosen]
    return Page(visitor.client.post(form.action, data=form.filled(button, typed), files=files))


def site_of(company):
    return Site(company, url=company.engine.settings.public_url)


def asks_ann(**config):
    return flows.sequence(flows.gate(approvers=flows.users("ann"), **config))


def test_a_chosen_file_survives_a_refusal_and_a_repeat_counts_once(company):
    company.user("ann")
    run, ann = company.start(asks_ann(form=PROOF), {"price": 5}), site_of(company).visitor("ann")
    inbox = ann.open()
    assert "Proof is required" in ann.press(inbox, "Approve").text
    refused = attach(ann, inbox, "Approve", "Proof", ("proof.pdf", PDF), Price="12")
    assert refused.status == 422 and ann.client.get(refused.link("proof.pdf")).content == PDF
    ann.press(refused, "Approve", {"Price": "5"})
    assert contents(company, run, company.run(run).state["proof"]) == PDF
    company.start("flow", {"price": 5})
    inbox = ann.open()
    first, second = (attach(ann, inbox, "Approve", "Proof", ("proof.pdf", PDF)) for _ in range(2))
    assert "You approved" in first.text and "It counted once" in second.text


def test_a_run_is_started_with_several_files_that_are_larger_than_any_other_form(company):
    schema = {
        "type": "object",
        "properties": {"scans": {"type": "array", "items": {"type": "string", "format": "file"}}},
    }
    company.save(flows.sequence(flows.gate(), input_schema=schema))
    site, chosen = site_of(company), [("a.pdf", PDF), ("b.bin", bytes(limits.BODY_BYTES))]
    admin = site.visitor("admin")
    page = admin.open("/dashboard/workflows/flow")
    assert attach(site.visitor(), page, "Start the run", "Scans", *chosen).status == 401
    started = attach(admin, page, "Start the run", "Scans", *chosen)
    assert "b.bin 8.4 MB" in started.text and admin.client.get(started.link("a.pdf")).content == PDF
    assert site.visitor(company.user("eve").user.name).open(started.link("a.pdf")).status == 404


def test_an_emails_link_opens_the_files_that_it_names_and_takes_one(company):
    company.person("ann")
    shown, unshown = upload(company, "invoice.pdf", PDF), upload(company, "salary.pdf", PDF)
    run = company.ask(asks_ann(show=["invoice"], form=PROOF), {"invoice": shown, "other": unshown})
    mail = company.mails("ann")[0]
    assert f"invoice.pdf (file, {len(PDF)} bytes)" in mail["text"] and "invoice.pdf" in mail["html"]
    assert "$file" not in mail["text"] + mail["html"]
    holder = Visitor(company.http)
    page = holder.open(company.link("ann"))
    address = page.link("invoice.pdf")
    assert company.http.get(address).content == PDF
    assert company.http.get(address.replace(shown["$file"], unshown["$file"])).status_code == 404
    # A PDF can learn its own address, so that must not be one that decides.
    assert company.http.get(address.partition("/files/")[0] + "/review").status_code == 401
    assert "You approved" in attach(holder, page, "Approve", "Proof", ("proof.txt", b"Checked")).text
    assert contents(company, run, company.run(run).state["proof"]) == b"Checked"
    assert company.http.get(address).status_code == 404


def test_slack_names_a_file_and_sends_the_reviewer_to_the_console_for_an_upload(company):
    company.person("ann")
    company.ask(asks_ann(show=["scans"], form=PROOF), {"scans": [upload(company, "invoice.pdf", PDF)]})
    [message] = company.slack.to("UANN")
    assert "invoice.pdf (file, " in slack.words(message)
    company.slack.press("UANN", slack.buttons(message)["approve"])
    assert "Proof needs a file" in slack.words(company.slack.view)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_a_reviewer_sees_the_invoice_in_place_and_attaches_a_file(browser, company):
    company.user("ann")
    given = {
        "invoice": upload(company, "invoice-4711.pdf", PDF),
        "attachments": [upload(company, "photo.png", sample_files.png(640, 200)), upload(company, "page.pdf", PAGE)],
        "price": 5,
    }
    run = company.start(asks_ann(prompt="Pay {invoice.name}?", show=["invoice", "attachments"], form=PROOF), given)
    with company.listening() as url, tab(browser, url) as page:
        page.goto("/dashboard/sign-in")
        page.get_by_label("API key").fill(api_keys.create(company.engine, company.admin, "ann", None).token)
        with page.expect_response(lambda each: given["invoice"]["$file"] in each.url) as framed:
            page.get_by_role("button", name="Sign in with the key").click()
        assert (framed.value.status, framed.value.headers["content-type"]) == (200, "application/pdf")
        expect(page.locator("iframe")).to_have_attribute("title", "invoice-4711.pdf")
        page.get_by_alt_text("photo.png").scroll_into_view_if_needed()
        expect(page.get_by_alt_text("photo.png")).to_have_js_property("naturalWidth", 640)
        with page.expect_download() as download:
            page.get_by_role("link", name="page.pdf").click()
        assert download.value.path().read_bytes() == PAGE

        page.get_by_label("Proof").set_input_files(
            {"name": "proof.txt", "mimeType": "text/plain", "buffer": b"Checked"}
        )
        page.get_by_label("Price").fill("7")
        page.get_by_role("button", name="Approve", exact=True).click()
        expect(page.locator(".preview")).to_be_visible()
        page.set_viewport_size(PHONE)
        assert not overflows(page) and violations(page) == []
        page.get_by_role("button", name="Approve with these changes").click()
        expect(page.locator("[data-card] .closed-note")).to_contain_text("You approved")
    assert contents(company, run, company.run(run).state["proof"]) == b"Checked"
