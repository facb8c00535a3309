import re

from orchestrator.engine.commands import steps
from support.flows import node, sequence


def test_a_runs_page_says_what_to_check_once_its_task_is_overdue_even_if_it_is_already_open(bench, admin):
    run_id = bench.start(sequence(node("pay", "celery_task", task="shop.<refnud>", queue="shop")), work=False)
    steps.note_sent(bench.engine, bench.claim())
    here = f"/dashboard/runs/{run_id}"

    def refresh(page):
        return admin.client.get(here, headers={"X-Refresh": re.search('data-revision="(.*?)"', page.html)[1]})

    early = admin.open(here)
    assert "has had no answer" not in early.text
    assert refresh(early).status_code == 204
    bench.now += 61
    assert refresh(early).status_code == 200
    late = admin.open(here)
    assert "has had no answer from the Celery task shop.<refnud>" in late.text
    assert "serves the queue shop" in late.text
    assert refresh(late).status_code == 204
