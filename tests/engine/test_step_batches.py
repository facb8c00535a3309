"""Branches of a wide fan-out are claimed and recorded together, with the results that they would have had alone."""

import threading

import pytest

from orchestrator.broker.celery_broker import in_batches
from orchestrator.engine.commands import runs, step_batches, steps
from orchestrator.workers.attempts import run_attempt
from orchestrator.workers.batch_runner import run_batch
from support.flows import edge, flow, put, tool
from support.simulations.promise import celery_task

DONE, BROKEN = steps.Outcome({}), steps.Outcome(error="Broken", permanent=True)


def fan_out(bench, width=64, *, input=None, extra=(), fields=None, **config):
    branches = [tool(f"b{n}", "set", {f"k{n}": "{value}"}, **config) for n in range(width)] + list(extra)
    document = flow([*branches, put("join")], [edge(each["id"], "join") for each in branches], **(fields or {}))
    run_id = bench.start(document, input or {"value": 1}, work=False)
    tasks = [[message.activation_id for message in batch] for batch in in_batches(bench.broker.messages)]
    bench.broker.messages.clear()
    return run_id, tasks


def claim(bench, ids, nonce="x"):
    return step_batches.claim(bench.engine, ids, "task", nonce)


def test_every_branch_has_its_output_its_step_and_its_event(bench):
    run_id, tasks = fan_out(bench, 70)
    assert list(map(len, tasks)) == [32, 32, 6]
    for ids in tasks:
        done = [(each, run_attempt(each)) for each in claim(bench, ids)]
        assert all(each.recorded for each in step_batches.finish(bench.engine, done, [], "x"))
    assert [message.name for message in bench.broker.messages] == ["flow/join"]
    bench.work()
    run = bench.run(run_id)
    assert run.output == {"value": 1} | {f"k{n}": 1 for n in range(70)}
    assert {(step.status, step.attempts) for step in run.steps} == {("success", 1)}
    assert len(bench.events(run_id, "step_succeeded")) == 71


@pytest.mark.parametrize(
    "options",
    [
        {"width": 63},
        {"max_recoveries": 0},
        {"timeout_seconds": 5},
        {"input": {"value": "x" * 20_000}},
        {"fields": {"concurrency": {"limit": 1}}},
    ],
    ids=["narrow", "at most once", "short timeout", "large input", "in a family"],
)
def test_some_steps_are_never_batched(bench, options):
    assert {len(ids) for ids in fan_out(bench, **options)[1]} == {1}


def test_a_message_cannot_put_an_at_most_once_step_in_a_batch(bench):
    _, tasks = fan_out(bench, 2, max_recoveries=0)
    assert claim(bench, [ids[0] for ids in tasks]) == []


def test_a_step_with_another_queue_or_timeout_or_kind_goes_alone(bench):
    others = [tool("gpu", "set", queue="gpu"), tool("long", "set", timeout_seconds=900), celery_task("theirs")]
    assert sorted(map(len, fan_out(bench, extra=others)[1])) == [1, 1, 1, 32, 32]


def test_a_repeated_claim_gets_the_same_attempts_and_a_copy_gets_none(bench):
    _, (ids, _) = fan_out(bench)
    first, repeat, copy = ([(each.number, each.attempt) for each in claim(bench, ids, nonce)] for nonce in "xxy")
    assert (len(first), repeat, copy) == (32, first, [])


def test_a_step_that_is_given_back_spends_nothing_and_a_repeat_leaves_its_next_claim_alone(bench):
    run_id, (ids, _) = fan_out(bench)
    first, *rest = claim(bench, ids)
    step_batches.finish(bench.engine, [(first, DONE)], rest, "x")
    assert list(map(len, in_batches(bench.broker.messages))) == [1] * 31
    second = bench.claim("b1")
    assert not step_batches.finish(bench.engine, [(first, DONE)], rest, "x")[0].recorded
    assert (second.attempt, steps.finish(bench.engine, second, DONE).recorded) == (1, True)
    assert bench.events(run_id, "step_retried") == []


def test_a_failure_cancels_the_steps_that_had_not_begun(bench):
    run_id, (ids, other_ids) = fan_out(bench)
    (good, bad, *rest), others = claim(bench, ids), claim(bench, other_ids, "y")
    step_batches.finish(bench.engine, [(good, DONE), (bad, BROKEN)], rest, "x")
    step_batches.finish(bench.engine, [(others[0], DONE)], others[1:], "y")
    kept = {node: status for node, status in bench.statuses(run_id).items() if status != "cancelled"}
    assert (kept, bench.broker.messages) == ({"b0": "success", "b1": "failed", "b32": "success"}, [])
    runs.resume(bench.engine, bench.admin, run_id)
    bench.work()
    assert bench.run(run_id).status == "success"


def test_a_cancelled_run_takes_no_outcome(bench):
    run_id, (ids, other_ids) = fan_out(bench)
    first, *rest = claim(bench, ids)
    runs.cancel(bench.engine, bench.admin, run_id)
    assert not step_batches.finish(bench.engine, [(first, DONE)], rest, "x")[0].recorded
    assert (claim(bench, other_ids), set(bench.statuses(run_id).values())) == ([], {"cancelled"})


def test_the_steps_of_a_lost_batch_are_tried_again_alone(bench):
    run_id, tasks = fan_out(bench)
    lost = [each for ids in tasks for each in claim(bench, ids)]
    for _ in range(8):
        bench.advance(bench.engine.settings.lease_seconds / 3)
    run = bench.run(run_id)
    assert (run.status, [step.attempts for step in run.steps]) == ("success", [2] * 64 + [1])
    assert not step_batches.finish(bench.engine, [(lost[0], DONE)], [], "x")[0].recorded


class TestRunningABatch:
    @pytest.fixture
    def settled(self):
        return []

    def settle_into(self, settled):
        return lambda done, not_begun: settled.append(([claim for claim, _ in done], not_begun))

    def test_a_slow_tool_holds_up_neither_outcomes_nor_other_steps(self, settled):
        wound_up = threading.Event()

        def run_tool(claim):
            assert wound_up.wait(30)
            return DONE

        def settle(done, not_begun):
            self.settle_into(settled)(done, not_begun)
            wound_up.set()

        run_batch(["slow", "next"], run_tool, settle)
        assert settled == [([], ["next"]), (["slow"], [])]

    def test_no_step_begins_after_a_failure(self, settled, monkeypatch):
        monkeypatch.setattr("orchestrator.workers.batch_runner.BATCH_SECONDS", 60)
        run_batch(["good", "bad", "next"], lambda claim: BROKEN if claim == "bad" else DONE, self.settle_into(settled))
        assert settled == [(["good", "bad"], ["next"])]
