from orchestrator.engine.commands import erasing, signals
from orchestrator.engine.queries.runs import run_queries
from support.flows import flow, node, put, sequence
from support.surfaces.pages import Site


def text_of(visitor, path):
    return " ".join(visitor.client.get(path).text.split())


def test_a_wait_says_what_it_waits_for_and_until_when(bench):
    waits = [
        node("wait", "signal", name="paid", key="{key}", deadline_seconds="1h"),
        node("nap", "delay", seconds="2h"),
    ]
    run_id, visitor = bench.start(flow(waits), {"key": "<b>7"}), Site(bench).visitor("admin")
    page = text_of(visitor, f"/dashboard/runs/{run_id}")
    assert 'with the key <span class="code">&lt;b&gt;7</span>, until <time datetime="2027-01-15T09:00' in page
    assert '<b>nap</b> waits until <time datetime="2027-01-15T10:00' in page
    signals.send(bench.engine, bench.user("bank", "adapter"), "paid", "<b>7")
    page = text_of(visitor, f"/dashboard/runs/{run_id}")
    assert ("<b>bank</b> sent the signal" in page, "with the key" in page) == (True, False)


def test_an_admin_pauses_and_unpauses_a_schedule(bench):
    bench.save(sequence(put("a"), schedules=[{"cron": "0 9 * * fri", "time_zone": "Europe/Berlin"}]))
    bench.user("ann", "viewer")
    site = Site(bench)
    admin, seen = site.visitor("admin"), text_of(site.visitor("ann"), "/dashboard/schedules")
    assert ("At 09:00 on Friday (Europe/Berlin)" in seen, ">Pause</button>" in seen) == (True, False)
    paused = admin.press(admin.open("/dashboard/schedules"), "Pause")
    assert "<time" not in text_of(admin, "/dashboard/schedules")
    admin.press(paused, "Unpause")
    assert '<time datetime="2027-01-22T08:00' in text_of(admin, "/dashboard/schedules")


def test_a_schedule_links_to_its_last_run_only_while_that_is_stored(bench):
    bench.save(sequence(put("a"), schedules=[{"every_seconds": "1h"}]))
    bench.advance(3_600)
    [run] = run_queries.runs(bench.engine, bench.admin).items
    admin = Site(bench).visitor("admin")
    assert f"/dashboard/runs/{run.id}" in text_of(admin, "/dashboard/schedules")
    erasing.erase(bench.engine, bench.admin, run.id)
    assert run.id not in text_of(admin, "/dashboard/schedules")
