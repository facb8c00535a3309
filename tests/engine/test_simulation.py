import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from sqlalchemy import event
from sqlalchemy.exc import IntegrityError

from orchestrator.beat import lost_work
from orchestrator.core.graph import work
from orchestrator.engine.commands import steps
from orchestrator.store.runs import batch
from support.engines import migrated_database
from support.simulations import promise
from support.simulations.simulation import Simulation, prepare

SEEDS = int(os.environ.get("SIMULATION_SEEDS", 30))
EVERY_FAULT = {
    *["dropped", "repeated", "delayed", "reordered", "broker wiped", "frozen", "slow tool", "late result"],
    *["crash after receive", "crash after claim", "crash after run", "crash after commit", "crash of the API"],
    *["database down", "commit unacknowledged", "overtaken", "decision lost a race", "hand-off"],
    *["run locked", "task result"],
}


@pytest.fixture(scope="module")
def store():
    with tempfile.TemporaryDirectory() as directory, migrated_database("sqlite", directory) as database:
        # The simulation cuts no power, so it need not wait for the disk.
        database.close()
        event.listen(database.pool, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
        yield prepare(database)


def play(database, seeds):
    faults = Counter()
    for seed in seeds:
        simulation = Simulation(database, seed)
        replay = f"Replay it with: PYTHONPATH=tests python -m support.simulations.simulation {seed}"
        try:
            breaches = simulation.run().breaches()
        except Exception as error:
            error.add_note(replay)
            raise
        assert not breaches, replay
        faults += simulation.faults
    return faults


def test_the_promise_holds_under_every_fault(store):
    assert play(store, range(SEEDS)).keys() == EVERY_FAULT


def test_the_promise_holds_on_postgresql(tmp_path):
    with migrated_database("postgresql", tmp_path) as database:
        assert play(prepare(database), range(SEEDS, SEEDS + SEEDS // 5))["overtaken"]


@pytest.mark.slow
def test_a_seed_replays_exactly_in_another_process(store):
    Simulation(store, 6).run()
    simulation = Simulation(store, 7)
    simulation.run()
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "7"}
    replayed = subprocess.run(
        [sys.executable, "-m", "support.simulations.simulation", "7"], env=env, capture_output=True, text=True
    )
    assert len(simulation.trace) > 20
    assert replayed.stdout.splitlines() == simulation.trace, replayed.stderr


def first_seed_with(store, *kinds):
    for seed in range(300):
        verdict = Simulation(store, seed).run()
        if any(getattr(verdict, kind) for kind in kinds):
            return seed, verdict
    pytest.fail(f"No seed noticed {kinds}")


@pytest.mark.slow
def test_it_fails_without_fencing_and_the_failure_replays(store, monkeypatch):
    def any_attempt(turn, number, attempt):
        found = turn.records.work.get(number)
        return found if found and found.executing else None

    monkeypatch.setattr(work, "current", any_attempt)
    seed, verdict = first_seed_with(store, "stale_results")
    assert Simulation(store, seed).run() == verdict


@pytest.mark.slow
@pytest.mark.parametrize("node_id", ["call", "transfer"])
def test_without_nonces_it_abandons_a_celery_task_and_a_step_with_no_recoveries(store, monkeypatch, node_id):
    def often_unacknowledged(world, fault, odds):
        return happens(world, fault, 0.3 if fault == "commit unacknowledged" else odds)

    happens = Simulation.happens
    monkeypatch.setattr(Simulation, "happens", often_unacknowledged)
    with monkeypatch.context() as without:
        without.setattr(work, "_is_claimed_with", lambda *_: False)
        seed = next(seed for seed in range(300) if node_id in Simulation(store, seed).run().abandoned)
    play(store, [seed])


@pytest.mark.slow
@pytest.mark.parametrize(("module", "name"), [(lost_work, "sweep"), (lost_work, "resend"), (steps, "recover")])
def test_it_fails_without_the_sweep_or_either_half_of_it(store, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: 0)
    assert first_seed_with(store, "unfinished")


@pytest.mark.slow
def test_it_fails_when_a_write_ignores_the_revision(store, monkeypatch):
    guard = batch._guard
    monkeypatch.setattr(batch, "_guard", lambda new: guard(new).replace(" AND revision = :revision - 1", ""))
    with pytest.raises((AssertionError, IntegrityError), match="Replay it"):
        play(store, range(300))


def test_the_judge_notices_each_breach_that_the_chaos_table_counts(store):
    def judged(answers, executions):
        return promise.judge(world.engine, world.started, world.cancelled, answers, executions)

    for seed in range(300):
        world = Simulation(store, seed)
        world.run()
        if payments := [each for each in world.executions if each.node_id == "pay"]:
            break
    assert judged([*world.answers, world.answers[0]._replace(person="unheard")], world.executions).decisions_lost
    assert judged(world.answers, [*world.executions, payments[0]._replace(at=0)]).ahead_of_a_gate
    with store.connect() as connection:
        connection.exec_driver_sql(
            "INSERT INTO events (run_id, seq, at, body) "
            "SELECT run_id, seq + 500, at, body FROM events WHERE kind = 'step_succeeded'"
        )
    assert judged(world.answers, world.executions).recorded_twice
