"""`replace_waiting`, with starts that really race, on both databases."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import decisions, runs, steps
from orchestrator.errors import GateClosed
from orchestrator.workers.attempts import run_attempt
from support.flows import gate, put, sequence

RACERS, ROUNDS = 6, 8


def race(*actions):
    barrier = threading.Barrier(len(actions))

    def once_all_are_ready(action):
        barrier.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(once_all_are_ready, actions))


def starter(bench, workflow_id, pull, **options):
    return lambda: runs.start(bench.engine, bench.admin, workflow_id, {"pull": pull}, **options).run_id


def survivor(bench, run_ids):
    """Asserts that one run waits, and that the others were replaced in a single line that leads to it."""
    found = {run_id: bench.run(run_id) for run_id in run_ids}
    assert sorted(run.status for run in found.values()) == ["cancelled"] * (len(found) - 1) + ["paused"]
    (first,) = found.keys() - {run.replaced_by for run in found.values()}
    line = [first]
    while found[line[-1]].replaced_by:
        line.append(found[line[-1]].replaced_by)
    assert (len(line), found[line[-1]].status) == (len(found), "paused")
    return line[-1]


@pytest.mark.parametrize("nodes", [[gate()], [put("build"), gate()]], ids=["at once", "after work"])
def test_racing_starts_leave_exactly_one_waiting(bench, nodes):
    workflow_id = bench.save(sequence(*nodes, replace_waiting="app#{pull}"))
    survivors = []
    for pull in range(ROUNDS):
        started = race(*[starter(bench, workflow_id, pull)] * RACERS)
        bench.work()
        survivors.append(survivor(bench, started))
    assert {bench.run(run_id).status for run_id in survivors} == {"paused"}


def test_a_run_that_reaches_its_gate_as_it_is_replaced_does_not_stay(bench):
    workflow_id = bench.save(sequence(put("build"), gate(), replace_waiting="{pull}"))
    for pull in range(ROUNDS):
        start = starter(bench, workflow_id, pull)
        old, claim = start(), bench.claim()
        outcome = run_attempt(claim)
        new, _ = race(start, lambda claim=claim, outcome=outcome: steps.finish(bench.engine, claim, outcome))
        bench.work()
        assert survivor(bench, [old, new]) == new


def test_racing_repeats_of_one_start_replace_nothing(bench):
    workflow_id = bench.save(sequence(gate(), replace_waiting="{pull}"))
    for pull in range(ROUNDS):
        (run_id,) = set(race(*[starter(bench, workflow_id, pull, idempotency_key=f"push-{pull}")] * RACERS))
        assert survivor(bench, [run_id]) == run_id


def test_an_approval_that_races_a_replacement_either_stands_or_is_refused(bench):
    workflow_id = bench.save(sequence(gate(), put("deploy"), replace_waiting="{pull}"))
    for pull in range(ROUNDS):
        start = starter(bench, workflow_id, pull)
        old = bench.run(start())

        def approve(old=old):
            with suppress(GateClosed):
                return decisions.decide(bench.engine, bench.admin, old.id, Decision("approve", old.steps[0].id))

        new, approved = race(start, approve)
        bench.work()
        assert (bench.run(old.id).status, bench.run(new).status) == ("success" if approved else "cancelled", "paused")
        assert ("deploy" in bench.statuses(old.id)) == bool(approved)
