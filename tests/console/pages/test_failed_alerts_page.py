from orchestrator.engine.commands import runs
from support.flows import gate, sequence
from support.outside.services import Reply
from support.surfaces.pages import Site


def test_a_failing_alert_is_shown_and_send_again_says_when_nothing_was_sent(company):
    company.resend.default = Reply(401, "API key is invalid")
    run = company.ask(sequence(gate()))
    admin = Site(company, url=company.engine.settings.public_url).visitor("admin")
    page = admin.open("/dashboard/admin/alerts")
    assert "API key is invalid" in page.text and "Still being tried" in page.text
    runs.cancel(company.engine, company.admin, run, None)
    after = admin.press(page, "Send again").text
    assert "Nothing was sent, because this gate has closed" in after and "No alert has failed" in after
