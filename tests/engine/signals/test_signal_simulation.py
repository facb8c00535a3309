import logging
import os
import tempfile
from collections import Counter
from dataclasses import replace

import pytest
from sqlalchemy import event

from orchestrator.beat import due_schedules
from orchestrator.core import schedules
from orchestrator.core.signals import kept, waits
from orchestrator.store.composition import signals
from support.engines import migrated_database
from support.simulations.signal_simulation import SignalSimulation, prepare

SEEDS = int(os.environ.get("SIGNAL_SIMULATION_SEEDS", 10))


@pytest.fixture(scope="module")
def store():
    with tempfile.TemporaryDirectory() as directory, migrated_database("sqlite", directory) as database:
        # The simulation cuts no power, so it need not wait for the disk.
        database.close()
        event.listen(database.pool, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
        yield prepare(database)


def test_no_signal_or_due_time_is_lost_or_doubled_under_any_fault(store, caplog):
    faults = Counter()
    for seed in range(SEEDS):
        world = SignalSimulation(store, seed)
        breaches = world.run().breaches()
        breaches += [record.exc_text for record in caplog.records if record.levelno >= logging.ERROR]
        assert not breaches, f"Replay it with: PYTHONPATH=tests python -m support.simulations.signal_simulation {seed}"
        faults += world.faults
    assert faults.keys() >= {"commands lost", "cancelled", "crash of the API", "signal kept", "signal reached a run"}


def _only_the_last_time(*arguments, due_times=schedules.due_times, **options):
    due = due_times(*arguments, **options)
    return replace(due, starts=due.starts[-1:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "guard", "without", "shape", "breach"),
    [
        (kept, "take_first", lambda *_: None, "patient", "timed_out_beside_its_signal"),
        (waits, "reach_deadline", waits._time_out, "hasty", "timed_out_beside_its_signal"),
        (signals, "stop_keeping", lambda *_: 0, "patient", "signals_lost_or_doubled"),
        (signals, "add", lambda *_: None, "patient", "signals_lost_or_doubled"),
        (due_schedules, "start_runs", lambda _: 0, "patient", "times_lost_or_doubled"),
        (schedules, "due_times", _only_the_last_time, "patient", "times_lost_or_doubled"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_it_fails_without_a_guard(store, monkeypatch, owner, guard, without, shape, breach):
    monkeypatch.setattr(owner, guard, without)
    assert any(getattr(SignalSimulation(store, seed, shape).run(), breach) for seed in range(100))
