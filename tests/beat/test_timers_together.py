"""Timers that are applied to many runs in one commit."""

import random

import pytest

from orchestrator.beat import timers
from orchestrator.engine.engine import Engine
from orchestrator.store import tables
from support.engines import Bench
from support.flows import gate, node, put, roles, sequence, tool, users

pytestmark = pytest.mark.parametrize("shared_database", ["postgresql"], indirect=True)

REJECTED = sequence(gate(deadline_seconds=10, on_timeout="auto_reject"))
WITH_TIMERS = [
    REJECTED,
    sequence(gate(deadline_seconds=10, on_timeout="auto_approve"), put("after", done=True), gate("second")),
    sequence(
        gate(
            approvers=roles("admin"),
            fallback_approvers=users("admin"),
            reminders=[{"after_seconds": 5, "action": "remind"}, {"after_seconds": 25, "action": "escalate"}],
        )
    ),
    sequence(node("rest", "delay", seconds=10), gate()),
    sequence(node("wait", "signal", name="paid", key="{order}", deadline_seconds=10)),
    sequence(tool("call", "http_request", {"url": "not an address"}, retry={"max_attempts": 3})),
    sequence(node("child", "workflow", workflow={"nodes": REJECTED["nodes"]})),
]


@pytest.fixture
def groups(monkeypatch):
    """The runs of each group that was committed."""
    committed, change_together = [], Engine.change_together

    def noted(*args):
        committed.append(results := change_together(*args))
        return results

    monkeypatch.setattr(Engine, "change_together", noted)
    monkeypatch.setattr(timers, "_GROUP", 4)
    return committed


def stored_after_timers(database):
    bench = Bench(database, alerting=True)
    bench.engine._chance = random.Random(0)
    for number, document in enumerate(WITH_TIMERS * 2):
        bench.start(document | {"name": f"timed-{number}"}, {"order": number})
    for _ in range(3):
        bench.advance(15)
    with database.connect() as connection:
        of_runs = [table for table in tables.metadata.tables.values() if table is tables.runs or "run_id" in table.c]
        return {table.name: sorted(map(str, connection.execute(table.select()))) for table in of_runs}


def test_a_group_stores_exactly_what_its_runs_would_one_by_one(database, databases, groups, monkeypatch):
    together = stored_after_timers(database)
    assert sum(map(len, groups)) >= 12
    monkeypatch.setattr(timers, "_GROUP", 1_000)
    assert together == stored_after_timers(databases.emptied("postgresql"))


def test_a_group_leaves_out_a_locked_run_and_a_large_one_which_is_applied_alone(bench, groups):
    large = bench.start(REJECTED, {"text": "x" * 100_000})
    locked, *others = (bench.start(REJECTED) for _ in range(3))
    with bench.engine.database.transaction() as outsider:
        outsider.exec_driver_sql("SELECT 1 FROM runs WHERE id = %s FOR UPDATE", (locked,))
        bench.advance(20)
    assert [sorted(group) for group in groups] == [others]
    assert [bench.run(each).status for each in (locked, large, *others)] == ["paused", "failed", "failed", "failed"]


def test_a_damaged_run_holds_up_no_other_of_its_group(bench, groups, caplog):
    *sound, damaged = (bench.start(REJECTED) for _ in range(4))
    with bench.engine.database.connect() as connection:
        connection.exec_driver_sql("UPDATE gates SET body = 'damaged' WHERE run_id = %s", (damaged,))
    bench.advance(20)
    assert [len(bench.events(each, "gate_timed_out")) for each in sound] == [1, 1, 1]
    assert (groups, [record.run_id for record in caplog.records]) == ([], [damaged])


def test_groups_on_several_threads_fire_once_and_one_that_fails_stops_only_its_own_thread(bench, groups):
    damaged, *sound = (bench.start(REJECTED) for _ in range(8))
    with bench.engine.database.connect() as connection:
        connection.exec_driver_sql("UPDATE gates SET body = 'damaged' WHERE run_id = %s", (damaged,))
    bench.advance(20)
    assert [len(bench.events(each, "gate_timed_out")) for each in sound] == [1] * 7
    assert [len(group) for group in groups] == [4]
