"""The simulated fleet again, on a fan-out whose branches are claimed and recorded in batches."""

import os
from collections import Counter

import pytest

from orchestrator.broker import celery_broker, interface
from orchestrator.core.graph import batches
from orchestrator.engine.commands import step_batches
from orchestrator.errors import Unavailable
from support.engines import first_claim
from support.flows import edge, flow, line, node
from support.simulations import promise
from support.simulations.simulation import Simulation, prepare

SEEDS = int(os.environ.get("SIMULATION_SEEDS", 60)) // 5
BRANCHES = [f"branch_{number}" for number in range(6)]
FAN_OUT = promise.Shape(
    flow(
        [promise._gate("open"), *map(promise._work, [*BRANCHES, "sum"]), node("join", "merge")],
        [*(each for name in BRANCHES for each in line("open", name, "join")), edge("join", "sum")],
    ),
    {"open": {*BRANCHES, "sum"}},
    rejection_fails_it=True,
)

pytestmark = pytest.mark.parametrize("shared_database", ["sqlite"], indirect=True)


class BatchSimulation(Simulation):
    taken = None

    def publish(self, messages):
        for first, *others in celery_broker.in_batches(messages):
            batch = ("batch", [each.activation_id for each in (first, *others)])
            self.moving[-1].unsent.append(batch if others else ("step", first.activation_id, first_claim(first)))

    def _receive(self):
        message, self.taken = self.taken, None
        return message

    def _worker(self, process):
        while (message := super()._receive()) is None:
            yield None
        if message[0] != "batch":
            self.taken = message
            yield from super()._worker(process)
            return
        yield "receive"
        process.holder, nonce = f"task-{next(self.order)}", self._nonce()
        waiting = yield from self._insist(process, self._lossy(step_batches.claim), message[1], process.holder, nonce)
        if waiting:
            yield "claim"
            done = []
            while waiting and not self.happens("batch cut short", 0.25):
                done.append((claim := waiting.pop(0), self._execute(claim)))
                self.begun.add((claim.activation_id, claim.attempt))
                yield "run"
            results = yield from self._insist(process, self._lossy(step_batches.finish), done, waiting, nonce)
            self.faults.update("batched step" if each.recorded else "late result" for each in results)
        self._check_nothing_abandoned(process.holder)
        process.holder = None

    def _lossy(self, command):
        def sometimes_unanswered(*arguments):
            result = command(*arguments)
            if self.happens("batch unacknowledged", 0.2):
                self.moving[-1].unsent.clear()
                raise Unavailable("Committed, but the connection was lost")
            return result

        return sometimes_unanswered


@pytest.fixture
def store(database, monkeypatch):
    for module in (interface, celery_broker):
        monkeypatch.setattr(module, "NARROWEST_BATCHED", 4)
    monkeypatch.setattr(celery_broker, "_BATCH_SIZE", 3)
    monkeypatch.setattr(promise, "SHAPES", {"fan-out": FAN_OUT})
    monkeypatch.setitem(promise._ALL_SHAPES, "fan-out", FAN_OUT)
    monkeypatch.setattr(promise, "DOCUMENTS", [FAN_OUT.document | {"name": "fan-out"}])
    return prepare(database)


def test_batches_keep_the_promise_under_every_fault(store):
    faults = Counter()
    for seed in range(SEEDS):
        simulation = BatchSimulation(store, seed)
        assert not simulation.run().breaches(), (seed, simulation.trace)
        faults += simulation.faults
    assert faults.keys() >= {"batched step", "batch cut short", "batch unacknowledged", "crash after run", "frozen"}


def test_it_fails_if_steps_that_were_not_begun_stay_claimed(store, monkeypatch):
    monkeypatch.setattr(batches, "release", lambda *_: None)
    assert any(BatchSimulation(store, seed).run().abandoned for seed in range(50))
