import logging
import os
import tempfile
from collections import Counter

import pytest
from sqlalchemy import event

from orchestrator.beat import run_commands
from orchestrator.core.families import calls, clean_up, concurrency
from orchestrator.core.turn import Turn
from orchestrator.store.composition.tickets import StoredLine
from support.engines import migrated_database
from support.simulations.family_simulation import FamilySimulation, prepare

SEEDS = int(os.environ.get("FAMILY_SIMULATION_SEEDS", 12))


@pytest.fixture(scope="module")
def store():
    with tempfile.TemporaryDirectory() as directory, migrated_database("sqlite", directory) as database:
        # The simulation cuts no power, so it need not wait for the disk.
        database.close()
        event.listen(database.pool, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
        yield prepare(database)


def play(database, seeds, caplog):
    faults = Counter()
    for seed in seeds:
        world = FamilySimulation(database, seed)
        breaches = world.run().breaches()
        # A command that raises is logged and tried again, which could hide a fault in the rules.
        breaches += [record.exc_text for record in caplog.records if record.levelno >= logging.ERROR]
        assert not breaches, f"Replay it with: PYTHONPATH=tests python -m support.simulations.family_simulation {seed}"
        faults += world.faults
    return faults


def test_the_promise_holds_across_runs_under_every_fault(store, caplog):
    wanted = {"commands lost", "cancelled", "resumed a root", "resumed a child", "overtaken", "run locked", "hand-off"}
    assert play(store, range(SEEDS), caplog).keys() >= wanted


def test_the_promise_holds_across_runs_on_postgresql(tmp_path, caplog):
    with migrated_database("postgresql", tmp_path) as database:
        assert play(prepare(database), range(SEEDS, SEEDS + 2), caplog)["commands lost"]


def _start_afresh(turn, activation, begin=calls.begin):
    turn.records.calls.discard(activation.node_id)
    begin(turn, activation)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "guard", "without", "shape", "breach"),
    [
        (run_commands, "sweep", lambda _: 0, "list", "unfinished"),
        (Turn, "is_stopped_from_above", lambda *_, **__: False, "vetoed", "after_a_cancellation"),
        (Turn, "awaits_steps", False, "turns", "overtaken_by_clean_up"),
        (clean_up, "make_due", lambda _: None, "nested", "children_lost_or_doubled"),
        (calls, "begin", _start_afresh, "vetoed", "children_lost_or_doubled"),
        (StoredLine, "count_granted", lambda _: 0, "turns", "out_of_turn"),
        (concurrency, "leave", lambda _: None, "turns", "unfinished"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_it_fails_without_a_guard(store, monkeypatch, owner, guard, without, shape, breach):
    monkeypatch.setattr(owner, guard, without)
    assert any(getattr(FamilySimulation(store, seed, shape).run(), breach) for seed in range(300))
