import re

from orchestrator_client import limits
from support.flows import gate, put, sequence

BLOB, REASON = "x" * 100_000, "because " * 20_000


def test_what_a_page_leaves_out_can_be_downloaded_whole(admin, bench, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_BYTES", 250_000)
    run_id = bench.start(sequence(put("a", copy="{blob}"), put("b", copy="{blob}"), gate()), {"blob": BLOB})
    bench.decide(run_id, reason=REASON)

    def downloads(address, kind):
        page = admin.client.get(address).text
        assert len(page) < 100_000
        links = dict.fromkeys(re.findall(rf'href="([^"]*/{kind}/[^"]*\.json)"', page))
        return [admin.client.get(link).json() for link in links]

    assert [step["output"] for step in downloads(f"/dashboard/runs/{run_id}", "steps")] == [{"copy": BLOB}] * 2
    for address in (f"/dashboard/runs/{run_id}", "/dashboard/admin/audit"):
        assert [event["data"]["reason"] for event in downloads(address, "events")] == [REASON]
    for missing in (f"steps/{run_id}-9.json", "steps/nonsense.json", "events/0.json"):
        assert admin.client.get(f"/dashboard/runs/{run_id}/{missing}").status_code == 404
