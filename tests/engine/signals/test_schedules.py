from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from orchestrator.beat import due_schedules
from orchestrator.engine.commands import runs, schedules
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Forbidden, NotEligible, NotFound
from orchestrator.store import tables
from orchestrator_client import values
from support.flows import gate, put, sequence

HOUR, DAY = 3_600, 86_400
DUE = {"due": "{$scheduled_for}"}


def hourly(step=None, /, **fields):
    """The bench's clock starts on the hour, at 2027-01-15T08:00Z."""
    return sequence(step or put("a"), schedules=[{"cron": "0 * * * *", "time_zone": "UTC", "input": DUE} | fields])


def started(bench, workflow_id="flow"):
    return run_queries.runs(bench.engine, bench.admin, workflow_id=workflow_id, limit=1000).items[::-1]


def hours(bench):
    """The day and hour for which each run was started."""
    return [run.input["due"][8:13] for run in started(bench)]


def audited(bench, kind):
    with bench.engine.database.connect() as connection:
        found = connection.execute(tables.changes.select().where(tables.changes.c.kind == kind).order_by("id"))
        return [values.loads(row.data) for row in found]


def listed(bench):
    return schedules.listed(bench.engine, bench.admin).items


def test_each_time_after_saving_starts_one_run_as_the_schedule(bench):
    bench.save(hourly())
    for seconds in (0, HOUR - 1, 1, 0, HOUR):
        bench.advance(seconds)
    first, second = started(bench)
    assert (first.input, first.started_by) == ({"due": "2027-01-15T09:00:00Z"}, "system:schedule")
    assert [(each.last_run_id, each.next_at.hour) for each in listed(bench)] == [(second.id, 11)]


def test_several_beats_start_one_run(bench):
    bench.save(hourly(overlap="allow"))
    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            bench.now += HOUR
            assert sum(pool.map(due_schedules.start_runs, [bench.engine] * 4)) == 1
    assert hours(bench) == ["15T09", "15T10", "15T11"]


def test_a_new_version_neither_repeats_nor_loses_a_time(bench):
    bench.save(hourly())
    bench.now += HOUR
    bench.save(hourly(put("b")))
    bench.advance(0)
    bench.save(hourly(put("c")))
    bench.advance(0)
    assert [(run.workflow_version, run.input["due"][11:13]) for run in started(bench)] == [(2, "09")]
    bench.save(hourly(cron="30 * * * *"))
    assert listed(bench)[0].next_at.minute == 30
    bench.save(sequence(put("a")))
    bench.advance(DAY)
    assert (listed(bench), len(started(bench))) == ([], 1)


def test_an_interval_keeps_its_times_across_versions_and_downtime(bench):
    every = [{"every_seconds": "1h", "input": DUE}]
    bench.save(sequence(put("a"), schedules=every))
    bench.advance(1_000)
    bench.save(sequence(put("b"), schedules=every))
    bench.advance(400 * DAY)
    assert [run.input["due"] for run in started(bench)] == ["2028-02-19T08:00:00Z"]


@pytest.mark.parametrize(
    ("catch_up", "down", "count", "skipped_through"),
    [("latest", 24, 1, "16T07"), ("none", 24, 0, "16T08"), ("all", 3, 3, None), ("all", 120, 100, "16T04")],
)
def test_after_downtime(bench, catch_up, down, count, skipped_through):
    bench.save(hourly(gate(), catch_up=catch_up, overlap="allow"))
    bench.advance(down * HOUR + 600)
    bench.advance(1)
    last = datetime.fromtimestamp(bench.now, listed(bench)[0].next_at.tzinfo).strftime("%dT%H")
    assert (len(set(hours(bench))), hours(bench)[-1:]) == (count, [last] * bool(count))
    skipped = [(each["scheduled_for"][8:13], each["through"][8:13]) for each in audited(bench, "schedule_skipped")]
    assert skipped == ([("15T09", skipped_through)] if skipped_through else [])


def test_a_tick_that_is_a_little_late_is_no_downtime(bench):
    bench.save(hourly(catch_up="none"))
    bench.advance(HOUR + 30)
    assert hours(bench) == ["15T09"]


@pytest.mark.parametrize(
    ("night", "due"), [("2027-03-27T23:00Z", "2027-03-28T01:00:00Z"), ("2027-10-30T23:00Z", "2027-10-31T00:30:00Z")]
)
def test_the_night_the_clocks_change_it_fires_once(bench, night, due):
    bench.now = datetime.fromisoformat(night).timestamp()
    bench.save(hourly(cron="30 2 * * *", time_zone="Europe/Berlin"))
    for _ in range(8):
        bench.advance(900)
    # In autumn this is the second pass through 02:00, and 02:30 is not due again.
    for paused in (True, False):
        schedules.set_paused(bench.engine, bench.admin, "flow", "default", paused=paused)
    for _ in range(8):
        bench.advance(900)
    assert [run.input["due"] for run in started(bench)] == [due]


def test_a_time_is_skipped_while_the_last_run_is_live(bench):
    bench.save(hourly(gate()))
    bench.advance(HOUR)
    bench.advance(HOUR)
    runs.cancel(bench.engine, bench.admin, started(bench)[0].id)
    bench.advance(HOUR)
    assert hours(bench) == ["15T09", "15T11"]
    assert [each["scheduled_for"] for each in audited(bench, "schedule_skipped")] == ["2027-01-15T10:00:00Z"]


def test_a_pause_outlasts_versions_and_its_times_are_never_due(bench):
    bench.save(hourly(catch_up="all"))
    with pytest.raises(Forbidden):
        schedules.set_paused(bench.engine, bench.user("ann", "operator"), "flow", "default", paused=True)
    with pytest.raises(NotFound):
        schedules.set_paused(bench.engine, bench.admin, "flow", "other", paused=True)
    schedules.set_paused(bench.engine, bench.admin, "flow", "default", paused=True)
    bench.save(hourly(cron="0 */2 * * *", catch_up="all"))
    bench.advance(5 * HOUR)
    schedules.set_paused(bench.engine, bench.admin, "flow", "default", paused=False)
    bench.now += HOUR
    schedules.set_paused(bench.engine, bench.admin, "flow", "default", paused=False)
    bench.advance(0)
    assert (hours(bench), len(audited(bench, "schedule_unpaused"))) == (["15T14"], 1)


@pytest.mark.parametrize("requested_by", [None, "ann"])
def test_only_requested_by_is_barred(bench, requested_by):
    ann = bench.user("ann", "approver")
    bench.save(hourly(gate(allow_self_approval=False), requested_by=requested_by))
    bench.advance(HOUR)
    [run] = started(bench)
    if requested_by:
        with pytest.raises(NotEligible):
            bench.decide(run.id, by=ann)
    bench.decide(run.id)
    assert bench.run(run.id).status == "success"


def test_a_bad_schedule_harms_no_other(bench, monkeypatch):
    bench.save(hourly() | {"name": "A refused", "input_schema": {"required": ["amount"]}})
    bench.save(hourly() | {"name": "B broken"})
    bench.save(hourly())
    start = schedules._start
    with monkeypatch.context() as patch:
        patch.setattr(schedules, "_start", lambda *a: 1 / 0 if a[1].workflow.id == "b-broken" else start(*a))
        bench.advance(HOUR)
        bench.advance(30)
    assert hours(bench) == ["15T09"]
    refused, broken = audited(bench, "schedule_failed")
    assert ("amount" in refused["reason"], "ZeroDivisionError" in broken["reason"]) == (True, True)
    bench.advance(30)
    assert (len(started(bench, "b-broken")), [bool(each.error) for each in listed(bench)]) == (1, [True, False, False])


def test_a_hidden_workflows_schedules_are_not_listed(bench):
    bench.save(hourly() | {"visible_to": ["hr"]})
    assert schedules.listed(bench.engine, bench.user("ann", "viewer")).items == []


def test_a_scheduled_run_replaces_one_that_waits(bench):
    bench.save(hourly(gate(), overlap="allow") | {"replace_waiting": "all"})
    bench.advance(HOUR)
    bench.advance(HOUR)
    assert [run.status for run in started(bench)] == ["cancelled", "paused"]
