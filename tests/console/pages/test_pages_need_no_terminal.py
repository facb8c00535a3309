"""Those who use the console may have no terminal, so no page sends them to one."""

import pytest

from support import flows


@pytest.mark.parametrize("address", ["admin/queues", "admin/audit", "workflows"])
def test_pages_name_no_terminal_command(admin, address):
    page = admin.open(f"/dashboard/{address}")
    assert page.status == 200 and "orchestrator " not in page.text


def test_the_document_of_the_version_on_show_can_be_downloaded(admin, bench):
    for prompt in ("First?", "Second?"):
        bench.start(flows.sequence(flows.gate(prompt=prompt), id="pay"))
    link = admin.open("/dashboard/workflows/pay?version=1").link("Download it as JSON")
    response = admin.open(link).response
    assert response.json()["nodes"][0]["config"]["prompt"] == "First?"
    assert "pay-1.json" in response.headers["content-disposition"]
