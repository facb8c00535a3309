"""Leases, fencing and the sweep, on a clock that the test moves. A lease is 30 seconds."""

import pytest
import yaml

from orchestrator.beat import lost_work
from orchestrator.engine.commands import runs, steps
from orchestrator.engine.engine import Engine
from orchestrator.store.runs import queue
from support.docs import example
from support.flows import edge, flow, gate, put, sequence, tool

LEASE = 30
ONE_STEP = sequence(put("a"))


def sweep_for(bench, seconds, renewing=()):
    """Sweeps every five seconds, with no worker to take messages. Returns how many steps were recovered."""
    recovered = lost_work.sweep(bench.engine)
    for _ in range(seconds // 5):
        bench.now += 5
        with bench.engine.database.connect() as connection:
            queue.renew(connection, renewing, bench.now + LEASE)
        recovered += lost_work.sweep(bench.engine)
    return recovered


def deliver_markers(bench):
    markers, bench.broker.markers = bench.broker.markers, []
    return sum(lost_work.resend(bench.engine, *marker) for marker in markers)


def claim(bench, holder="worker"):
    return steps.claim(bench.engine, bench.broker.messages.pop(0).activation_id, holder)


def finish(bench, attempt, handoff=None, **outcome):
    return steps.finish(bench.engine, attempt, steps.Outcome(**outcome), handoff)


def test_a_copy_of_a_message_claims_nothing_and_a_repeated_outcome_changes_nothing(bench):
    run_id = bench.start(ONE_STEP, work=False)
    bench.broker.messages *= 3
    first = claim(bench)
    assert claim(bench) is None
    assert [finish(bench, first, output=n).recorded for n in (1, 2)] == [True, False]
    assert claim(bench) is None
    assert bench.run(run_id).output == {"a": 1}


@pytest.mark.parametrize("text", ["", "nothing-1", "-", "run-99999999999999999999"])
def test_a_message_about_no_step_claims_nothing(bench, text):
    assert steps.claim(bench.engine, text, "worker") is None


def test_a_lease_lasts_while_it_is_renewed_and_one_lease_more(bench):
    bench.start(ONE_STEP, work=False)
    claim(bench)
    assert sweep_for(bench, 10 * LEASE, renewing=["worker"]) == 0
    assert sweep_for(bench, LEASE - 5, renewing=["another"]) == 0
    assert sweep_for(bench, 5) == 1


@pytest.mark.parametrize("late", [{"output": "stale"}, {"error": "stale"}])
def test_only_the_current_attempts_outcome_is_recorded(bench, late):
    run_id = bench.start(ONE_STEP, work=False)
    first = claim(bench)
    sweep_for(bench, LEASE)
    assert not finish(bench, first, **late).recorded
    second = claim(bench, "successor")
    assert not finish(bench, first, **late).recorded
    assert finish(bench, second, output="fresh").recorded
    assert (second.attempt, second.inserts) == (2, first.inserts)
    assert bench.run(run_id).output == {"a": "fresh"}


def test_a_worker_that_wakes_does_not_renew_its_successors_lease(bench):
    bench.start(ONE_STEP, work=False)
    claim(bench)
    sweep_for(bench, LEASE)
    claim(bench, "successor")
    assert sweep_for(bench, LEASE, renewing=["worker"]) == 1


@pytest.mark.parametrize("allowed", [0, 2])
def test_recoveries_are_counted_and_spend_no_retry(bench, allowed):
    run_id = bench.start(sequence(tool("a", "set", max_recoveries=allowed, retry={"max_attempts": 9})), work=False)
    for _ in range(allowed + 1):
        claim(bench)
        assert sweep_for(bench, LEASE) == 1
    assert (bench.run(run_id).status, bench.broker.messages) == ("failed", [])


def test_a_timeout_holds_although_the_lease_is_renewed(bench):
    run_id = bench.start(sequence(tool("a", "set", timeout_seconds=60)), work=False)
    hung = claim(bench)
    sweep_for(bench, 55, renewing=["worker"])
    bench.advance(5)
    assert not finish(bench, hung, output=1).recorded
    assert "Timed out" in bench.run(run_id).error


def test_after_an_outage_workers_have_a_whole_lease_to_report(bench):
    for _ in range(2):
        bench.start(ONE_STEP, work=False)
    alive, _ = claim(bench, "alive"), claim(bench, "dead")
    sweep_for(bench, 10)
    bench.now += 4 * LEASE  # Nobody can reach the database.
    assert sweep_for(bench, LEASE - 5) == 0
    assert finish(bench, alive).recorded
    assert sweep_for(bench, 5) == 1


def test_an_approval_whose_message_was_lost_still_resumes(bench, monkeypatch):
    run_id = bench.start(sequence(gate(), put("after")))
    with monkeypatch.context() as patch:
        patch.setattr(bench.broker, "publish", lambda _: None)
        bench.decide(run_id)
    sweep_for(bench, LEASE)
    bench.broker.markers.clear()  # Lost too.
    sweep_for(bench, LEASE)
    assert deliver_markers(bench) == 1
    bench.work()
    assert bench.run(run_id).status == "success"


def test_a_backlog_that_waits_ten_leases_is_published_once(bench):
    run_id = bench.start(flow([put(f"n{number}") for number in range(100)]), work=False)
    sweep_for(bench, 10 * LEASE)
    assert (len(bench.broker.messages), len(bench.broker.markers)) == (100, 10)
    bench.work()
    assert deliver_markers(bench) == 0
    assert bench.run(run_id).status == "success"


def test_a_lost_backlog_is_published_once_more_however_many_markers_arrive(bench):
    bench.start(flow([put(f"n{number}") for number in range(1100)]), work=False)
    lost, bench.broker.messages = bench.broker.messages, []
    sweep_for(bench, 10 * LEASE)
    assert deliver_markers(bench) == len(bench.broker.messages) == 1100
    assert set(bench.broker.messages) == set(lost)


def test_a_marker_resends_only_its_own_queues_work(bench):
    bench.start(flow([tool("a", "set", queue="fast"), tool("b", "set", queue="slow")]), work=False)
    bench.broker.messages.clear()
    sweep_for(bench, LEASE)
    lost_work.resend(bench.engine, *next(marker for marker in bench.broker.markers if marker[0] == "fast"))
    assert [each.queue for each in bench.broker.messages] == ["fast"]


def test_a_restart_of_the_only_worker_waits_for_no_lease(bench):
    run_id = bench.start(flow([put("claimed"), put("queued")]), work=False)
    claim(bench)
    bench.broker.messages.clear()
    bench.now += 0.001
    lost_work.restart(bench.engine)
    bench.work()
    assert {step.node_id: step.attempts for step in bench.run(run_id).steps} == {"claimed": 2, "queued": 1}


def test_a_parked_run_keeps_to_its_version_across_a_restart(bench):
    run_id = bench.start(sequence(put("before"), gate(), put("after", done=True)))
    bench.save(sequence(put("rewritten")))
    bench.engine = Engine(bench.engine.database, bench.broker, bench.engine.settings, clock=lambda: bench.now)
    lost_work.restart(bench.engine)
    bench.decide(run_id)
    run = bench.run(run_id)
    assert (run.status, [step.node_id for step in run.steps]) == ("success", ["before", "review", "after"])


def test_a_run_that_cannot_be_read_holds_up_no_other_runs_lost_work(bench):
    damaged, sound = (bench.start(flow([put("claimed"), put("queued")]), work=False) for _ in range(2))
    for _ in range(2):
        bench.claim("claimed")
    bench.broker.messages.clear()
    with bench.engine.database.connect() as connection:
        connection.exec_driver_sql(f"UPDATE runs SET body = 'damaged' WHERE id = '{damaged}'")
    assert sweep_for(bench, LEASE) == 1
    deliver_markers(bench)
    bench.work()
    assert bench.run(sound).status == "success"


def test_a_cancelled_run_is_not_recovered_sent_again_or_reminded(bench):
    reminded = gate(reminders=[{"after_seconds": 10, "action": "remind"}], deadline_seconds=20)
    run_id = bench.start(flow([put("claimed"), put("queued"), reminded]), work=False)
    claim(bench)
    runs.cancel(bench.engine, bench.admin, run_id)
    assert (sweep_for(bench, 2 * LEASE), bench.broker.markers) == (0, [])
    bench.advance(1)
    assert bench.events(run_id)[-1].kind == "run_cancelled"


class TestHandoff:
    OFFER = steps.Handoff("worker", ["orchestrator"], 300)

    def test_it_takes_one_successor_and_publishes_the_others(self, bench):
        bench.start(flow([put("a"), put("b"), put("c")], [edge("a", "b"), edge("a", "c")]), work=False)
        assert finish(bench, claim(bench), self.OFFER).successor.node_id == "b"
        assert [each.name for each in bench.broker.messages] == ["flow/c"]

    def test_the_successor_has_a_lease_and_its_stale_outcome_is_refused(self, bench):
        run_id = bench.start(sequence(put("a"), put("b")), work=False)
        successor = finish(bench, claim(bench), self.OFFER).successor
        assert sweep_for(bench, 2 * LEASE, renewing=["worker"]) == 0
        assert sweep_for(bench, LEASE) == 1
        assert not finish(bench, successor).recorded
        bench.work()
        assert bench.run(run_id).status == "success"

    @pytest.mark.parametrize("second", [tool("b", "set", queue="gpu"), tool("b", "set", timeout_seconds=5), gate("b")])
    def test_it_leaves_what_does_not_suit_the_worker(self, bench, second):
        bench.start(sequence(put("a"), second, put("c")), work=False)
        assert finish(bench, claim(bench), self.OFFER).successor is None


def test_the_docs_step_that_runs_at_most_once(bench):
    run_id = bench.start(yaml.safe_load(example("at-most-once")), work=False)
    claim(bench)
    sweep_for(bench, LEASE)
    assert (bench.run(run_id).status, bench.broker.messages) == ("failed", [])
