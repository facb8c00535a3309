"""A claim is guarded by its own row. Here another command comes between a read and its write, at will."""

import pytest

from orchestrator.core.graph import work
from orchestrator.engine.commands import runs, steps
from support.flows import edge, flow, put

DONE, BROKEN = steps.Outcome({}), steps.Outcome(error="Broken", permanent=True)


@pytest.fixture
def fork(bench):
    """A run whose branch `a` is executing and whose branch `b` is queued."""
    run_id = bench.start(flow([put("a"), put("b"), put("join")], [edge("a", "join"), edge("b", "join")]), work=False)
    return run_id, bench.claim("a"), lambda: steps.claim(bench.engine, f"{run_id}-2", "worker")


@pytest.fixture
def before_the_write(monkeypatch):
    """Acts once, when a rule has decided. Returns the rule's calls, the action's own included."""

    def arrange(rule, action):
        original, calls = getattr(work, rule), []

        def interrupted(*args, **options):
            calls.append(original(*args, **options))
            mine = calls[-1]
            if len(calls) == 1:
                action()
            return mine

        monkeypatch.setattr(work, rule, interrupted)
        return calls

    return arrange


def test_a_parallel_step_does_not_overtake_it_and_neither_is_lost(bench, fork, before_the_write):
    run_id, a, claim_b = fork
    tries = before_the_write("claim", lambda: steps.finish(bench.engine, a, DONE))
    b = claim_b()
    assert len(tries) == 1
    assert steps.finish(bench.engine, b, DONE).recorded
    bench.work()
    assert bench.statuses(run_id) == {"a": "success", "b": "success", "join": "success"}


def test_a_copy_of_its_message_overtakes_it(fork, before_the_write):
    *_, claim_b = fork
    before_the_write("claim", claim_b)
    assert claim_b() is None


def test_it_never_reuses_the_number_of_an_attempt_that_came_and_went(bench, fork, before_the_write):
    run_id, _, claim_b = fork

    def claim_and_lose():
        assert steps.recover(bench.engine, run_id, claim_b().known.records.work[2])

    before_the_write("claim", claim_and_lose)
    assert claim_b().attempt == 2


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_it_starts_nothing_in_a_run_that_has_just_ended(bench, fork, before_the_write, ending):
    run_id, a, claim_b = fork
    cancel, fail = lambda: runs.cancel(bench.engine, bench.admin, run_id), lambda: steps.finish(bench.engine, a, BROKEN)
    before_the_write("claim", cancel if ending == "cancelled" else fail)
    assert claim_b() is None
    assert (bench.run(run_id).status, bench.statuses(run_id)["b"]) == (ending, "cancelled")


def test_it_overtakes_a_command_that_saw_the_work_unclaimed(bench, fork, before_the_write):
    run_id, a, claim_b = fork
    a.known, claims = None, []
    before_the_write("fail", lambda: claims.append(claim_b()))
    steps.finish(bench.engine, a, BROKEN)
    assert bench.statuses(run_id) == {"a": "failed", "b": "running"}
    assert steps.finish(bench.engine, claims[0], DONE).recorded


@pytest.mark.parametrize("run_is_pending", [True, False])
def test_a_repeat_with_its_nonce_gets_the_same_attempt_and_a_copy_gets_none(bench, run_is_pending):
    run_id = bench.start(flow([put("a"), put("b")], []), work=False)
    if not run_is_pending:
        bench.claim("a")
    first, repeat, copy = (steps.claim(bench.engine, f"{run_id}-2", "task", nonce) for nonce in ("x", "x", "y"))
    assert (first.attempt, repeat.attempt, copy) == (1, 1, None)
    assert steps.finish(bench.engine, repeat, DONE).recorded


def test_a_nonce_claims_nothing_once_its_attempt_has_gone_to_another_worker(bench):
    run_id = bench.start(flow([put("a")], []), work=False)
    first = steps.claim(bench.engine, f"{run_id}-1", "task", "x")
    steps.recover(bench.engine, run_id, first.known.records.work[1])
    assert steps.claim(bench.engine, f"{run_id}-1", "other", "y").attempt == 2
    assert steps.claim(bench.engine, f"{run_id}-1", "task", "x") is None


def test_a_repeated_outcome_gets_the_successor_that_it_claimed(bench):
    run_id = bench.start(flow([put("a"), put("b")], [edge("a", "b")]), work=False)
    a, offer = bench.claim("a"), steps.Handoff("task", ["orchestrator"], 300, "x")
    first, repeat = (steps.finish(bench.engine, a, DONE, offer) for _ in range(2))
    assert (repeat.recorded, repeat.successor.node_id, repeat.successor.attempt) == (True, "b", first.successor.attempt)
    assert steps.finish(bench.engine, repeat.successor, DONE).recorded
    assert bench.run(run_id).status == "success"


def test_nothing_else_that_it_writes_is_dropped(bench, fork):
    run_id, *_ = fork

    def claim_and_write(turn):
        work.claim(turn, 2, "task")
        turn.write_state({"note": 1})

    bench.engine.change(run_id, claim_and_write, number=2)
    assert (bench.run(run_id).state["note"], bench.statuses(run_id)["b"]) == (1, "running")
