"""A session outside the fleet holds a run's lock, or the database refuses one run's writes."""

from contextlib import contextmanager

import pytest

from orchestrator.beat import lost_work, recounts, timers
from orchestrator.engine.commands import runs, steps
from orchestrator.engine.identity import users
from orchestrator.errors import Unavailable
from orchestrator.store import lock_waits
from support.engines import Bench, migrated_database
from support.flows import flow, gate, put, roles, sequence

TIMED = sequence(gate(deadline_seconds=10, on_timeout="auto_reject"))


@pytest.fixture
def bench(tmp_path):
    with migrated_database("postgresql", tmp_path) as database:
        yield Bench(database)


@contextmanager
def locked(bench, *run_ids):
    with bench.engine.database.transaction() as outsider:
        outsider.exec_driver_sql("SELECT 1 FROM runs WHERE id = ANY(%s) FOR UPDATE", (list(run_ids),))
        yield


def statuses(bench, run_ids):
    return [bench.run(run_id).status for run_id in run_ids]


def test_locked_runs_delay_no_other_deadline_even_when_they_fill_a_batch(bench, monkeypatch, caplog):
    monkeypatch.setattr(timers, "_BATCH", 2)
    run_ids = []
    for _ in range(6):
        run_ids.append(bench.start(TIMED))
        bench.now += 1
    with locked(bench, *run_ids[:5]):
        bench.advance(20)
        assert statuses(bench, run_ids) == ["paused"] * 5 + ["failed"]
    assert [record.run_id for record in caplog.records] == run_ids[:5]
    bench.advance(1)
    assert statuses(bench, run_ids) == ["failed"] * 6


def test_a_locked_run_delays_no_other_recovery(bench, monkeypatch):
    monkeypatch.setattr(lost_work, "_BATCH", 1)
    run_ids = [bench.start(sequence(put("a")), work=False) for _ in range(2)]
    for _ in run_ids:
        bench.claim()
    with locked(bench, run_ids[0]):
        for _ in range(4):
            bench.advance(10)
        assert statuses(bench, run_ids) == ["running", "success"]
    bench.advance(1)
    assert statuses(bench, run_ids) == ["success", "success"]


def test_a_locked_run_delays_no_other_count_of_signers_and_is_counted_once_it_is_free(bench):
    bench.user("ann", "reviewer")
    run_ids = [bench.start(sequence(gate(approvers=roles("reviewer")))) for _ in range(2)]
    users.change(bench.engine, bench.admin, "ann", {"disabled": True})
    counted = []
    with locked(bench, run_ids[0]):
        for _ in range(3):
            counted.append(recounts.count_again(bench.engine))
            bench.now += recounts.SECOND_PASS_SECONDS
    assert [*counted, recounts.count_again(bench.engine)] == [1, 0, 0, 1]


@pytest.mark.parametrize("code", ["query_canceled", "deadlock_detected", "io_error", "program_limit_exceeded"])
def test_an_operational_error_of_one_run_is_not_taken_for_an_outage(bench, code):
    broken = bench.start(TIMED)
    bench.now += 1
    healthy = bench.start(TIMED)
    with bench.engine.database.connect() as connection:
        connection.exec_driver_sql(
            f"CREATE FUNCTION refuse() RETURNS trigger AS 'BEGIN RAISE {code}; END' LANGUAGE plpgsql;"
            f"CREATE TRIGGER refuse BEFORE UPDATE ON runs FOR EACH ROW WHEN (old.id = '{broken}') "
            "EXECUTE FUNCTION refuse()"
        )
    bench.advance(20)
    assert statuses(bench, [broken, healthy]) == ["paused", "failed"]


def test_every_kind_of_write_gives_up_on_a_locked_run_and_leaves_no_setting_behind(bench):
    run_id = bench.start(flow([put("a"), put("b")]), work=False)
    claim = bench.claim("a")
    commands = [
        lambda: steps.claim(bench.engine, f"{run_id}-2", "task"),
        lambda: steps.finish(bench.engine, claim, steps.Outcome({})),
        lambda: runs.cancel(bench.engine, bench.admin, run_id),
    ]
    with locked(bench, run_id), lock_waits.at_most(0.01):
        for command in commands:
            with pytest.raises(Unavailable, match="holds a lock"):
                command()
    assert commands[0]()
    with bench.engine.database.connect() as connection:
        assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "0"
