"""Where requests wait, and how long gates and their signers take."""

from importlib import import_module

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import select

from orchestrator.engine.commands import decisions, erasing, runs
from orchestrator.engine.identity import delegations
from orchestrator.engine.queries.gates import insights
from orchestrator.store import tables
from support import flows


def report(bench, **wanted):
    return insights.report(bench.engine, bench.admin, insights.Filter(**wanted))


def gates(bench, **wanted):
    return [tuple(dict(each).values()) for each in report(bench, **wanted).gates]


def people(bench, **wanted):
    return {each.name: (each.decided, each.median_seconds, each.waiting) for each in report(bench, **wanted).people}


def stages(*names):
    return flows.sequence(flows.gate(stages=[{"approvers": flows.users(name)} for name in names]))


@pytest.fixture
def team(bench):
    return [bench.user(name, "finance") for name in ("ann", "bob", "cyd")]


def end_in_every_way(bench, ann):
    gate = flows.gate(approvers=flows.users("ann"), deadline_seconds=1000, on_timeout="auto_approve")
    approved, rejected, waived, cancelled, _ = (bench.start(flows.sequence(gate)) for _ in range(5))
    for run, operation, by, later in [(approved, "approve", ann, 10), (rejected, "reject", ann, 20)]:
        bench.advance(later)
        bench.decide(run, operation, by=by)
    bench.advance(20)
    bench.decide(waived, by=ann)
    runs.cancel(bench.engine, bench.admin, cancelled)
    bench.advance(950)
    bench.start("flow")
    return approved


def test_each_way_that_a_gate_ends_is_counted_once(bench, team):
    approved = end_in_every_way(bench, team[0])
    assert gates(bench) == [("flow", "review", 6, 2, 1, 1, 1, 40, 1000)]
    assert people(bench) == {"ann": (3, 30, 1)}
    assert gates(bench, since=bench.now) == [("flow", "review", 1, 0, 0, 0, 1, None, None)]
    assert people(bench, until=bench.now - 960) == {"ann": (2, 20, 0)}
    assert gates(bench, workflow_id="other") == [] and people(bench, workflow_id="other") == {}
    erasing.erase(bench.engine, bench.admin, approved)
    assert gates(bench) == [("flow", "review", 5, 1, 1, 1, 1, 50, 1000)]


def test_a_gate_that_no_stage_applies_to_never_opened(bench):
    bench.start(
        flows.sequence(flows.gate(stages=[{"when": "amount > 5", "approvers": flows.users("admin")}])), {"amount": 1}
    )
    assert gates(bench) == []


def test_a_later_stage_counts_from_its_start_and_waits_only_then(bench, team):
    run = bench.start(stages("ann", "bob"))
    bench.advance(100)
    assert people(bench) == {"ann": (0, None, 1)}
    bench.decide(run, by=team[0])
    bench.advance(7)
    bench.decide(run, by=team[1])
    assert people(bench) == {"ann": (1, 100, 0), "bob": (1, 7, 0)}


@pytest.mark.parametrize("how", ["fallback", "delegate", "heir"])
def test_a_stand_in_counts_from_when_they_could_first_sign(bench, team, how):
    ladder = {"fallback_approvers": flows.users("bob"), "reminders": [{"after_seconds": 100, "action": "escalate"}]}
    run = bench.start(flows.sequence(flows.gate(approvers=flows.users("ann"), **(ladder if how == "fallback" else {}))))
    bench.advance(100)
    if how == "delegate":
        delegations.add(bench.engine, team[0], "bob", ends_at=bench.now + 999)
    if how == "heir":
        decisions.reassign(bench.engine, bench.admin, run, leaver="ann", heir="bob", reason="Left")
    assert people(bench) == {"bob": (0, None, 1)} | ({} if how == "heir" else {"ann": (0, None, 1)})
    bench.advance(5)
    bench.decide(run, by=team[1])
    assert people(bench) == {"bob": (1, 5, 0)}


def test_a_request_waits_once_for_each_user_who_can_still_sign_it(bench, team):
    gate = flows.gate(approvers=flows.roles("finance") + flows.users("ann"), min_approvals=2, allow_self_approval=False)
    first, *_ = (bench.start(flows.sequence(gate), requested_by=name) for name in ("dee", "dee", "dee", "cyd"))
    bench.decide(first, by=team[1])
    assert people(bench) == {"ann": (0, None, 4), "bob": (1, 0, 3), "cyd": (0, None, 3)}


def test_a_long_list_says_that_it_is_cut(bench, team, monkeypatch):
    bench.start(flows.sequence(flows.gate(approvers=flows.roles("finance"))))
    monkeypatch.setattr(insights, "MOST_LISTED", 2)
    assert report(bench).truncated and list(people(bench)) == ["ann", "bob"]


def test_the_upgrade_works_out_the_same_times_from_stored_events(bench, team):
    end_in_every_way(bench, team[0])
    run = bench.start(stages("ann", "bob"))
    for by in team[:2]:
        bench.advance(11)
        bench.decide(run, by=by)
    both = (tables.gate_times, tables.vote_times)
    with bench.engine.database.transaction() as connection:
        written = [sorted(connection.execute(select(table)), key=lambda row: row[:2]) for table in both]
        for table in both:
            connection.execute(table.delete())
        with Operations.context(MigrationContext.configure(connection)):
            import_module("orchestrator.store.migrations.versions.insights_and_forms")._fill()
        assert [sorted(connection.execute(select(table)), key=lambda row: row[:2]) for table in both] == written
    assert list(map(len, written)) == [6, 5]


def test_the_route_takes_filters_and_needs_audit(bench, team, rest):
    bench.start(stages("ann"))
    assert rest().get("/api/insights?workflow_id=flow&since=2020-01-01").json()["people"][0]["waiting"] == 1
    assert rest().get("/api/insights?since=2021-01-01&until=2020-01-01").status_code == 422
    assert rest("ann").get("/api/insights").status_code == 403
