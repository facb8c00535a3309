"""The simulation of families, with items that wait for signals, senders who repeat themselves, and a schedule.

To replay a seed: `PYTHONPATH=tests python -m support.simulations.signal_simulation SEED`.
"""

from collections import Counter
from dataclasses import dataclass, field

from orchestrator.beat import due_schedules, expired_signals
from orchestrator.engine.commands import signals
from orchestrator.engine.queries.runs import run_queries
from orchestrator.store.composition import schedules
from orchestrator.store.composition.schedules import StoredSchedule
from support.engines import Bench
from support.families import each, inline
from support.flows import node, sequence
from support.simulations import promise
from support.simulations.family_simulation import FamilySimulation
from support.simulations.simulation import ROOT, TICK, _Process, replay

EVERY, SIGNALS_EACH = 1, 3


def _waiting(deadline):
    wait = node("wait", "signal", name="paid", key="{item}", deadline_seconds=deadline)
    return sequence(each(inline(wait), max_parallel=2, tolerate=["cancelled", "timed_out"]))


SHAPES = {"patient": _waiting(6), "hasty": _waiting(1)}
_SCHEDULE = {"every_seconds": EVERY, "overlap": "allow", "catch_up": "all", "input": {"due": "{$scheduled_for}"}}


def prepare(database):
    bench = Bench(database)
    for name, document in SHAPES.items():
        bench.save(document | {"name": name})
    bench.save(sequence(node("start", "trigger"), name="scheduled", schedules=[_SCHEDULE]))
    return database


@dataclass
class Verdict(promise.Verdict):
    signals_lost_or_doubled: list = field(default_factory=list)
    timed_out_beside_its_signal: list = field(default_factory=list)
    times_lost_or_doubled: list = field(default_factory=list)


class SignalSimulation(FamilySimulation):
    DUTIES = (*FamilySimulation.DUTIES, (due_schedules, "start_runs"), (expired_signals, "erase"))

    def __init__(self, database, seed, shape=None):
        super().__init__(database, seed, shape or list(SHAPES)[seed % 2])
        self.began_at, self.acknowledged = self.now, []
        self.clients += [_Process(f"sender {n}", self._sender) for n in range(2)]
        with database.transaction() as connection:
            first = self.now + EVERY
            schedules.add(connection, [StoredSchedule("scheduled", "default", "", next_at=first, due_at=first)])

    def _sender(self, process):
        for number in range(SIGNALS_EACH):
            for _ in range(self.die.randrange(6)):
                yield None
            data, key = f"{process.name}/{number}", self.die.randint(1, 3)
            sent = yield from self._insist(process, signals.send, ROOT, "paid", key, data, idempotency_key=data)
            self.acknowledged.append((sent.id, data))
            self.faults["signal reached a run" if sent.run_id else "signal kept"] += 1
        self.clients.remove(process)

    def judge(self):
        verdict, engine = Verdict(), self.engine
        found = [run_queries.run(engine, ROOT, run_id) for run_id in self._select("SELECT id FROM runs")]
        verdict.unfinished += [run.id for run in found if run.status not in promise.ENDED]
        verdict.unfinished += self._select("SELECT run_id FROM commands UNION SELECT run_id FROM signal_waits")

        kept = {signal.id: signal for signal in signals.kept(engine, ROOT).items}
        waits = [step for run in found for step in run.steps if step.node_id == "wait"]
        taken = Counter(step.output for step in waits if step.status == "success")
        for signal_id, data in self.acknowledged:
            if taken[data] + (signal_id in kept) != 1:
                verdict.signals_lost_or_doubled.append(f"{data}: taken {taken[data]} times, kept: {signal_id in kept}")
        for step in (step for step in waits if step.outcome == "timed_out"):
            if any(each.key == step.input["key"] and each.sent_at < step.finished_at for each in kept.values()):
                verdict.timed_out_beside_its_signal.append(step.id)

        times = Counter(run.input["due"] for run in found if run.workflow_id == "scheduled")
        [next_at] = self._select("SELECT next_at FROM schedules")
        due = round(next_at - self.began_at) // EVERY - 1
        # A beat may have frozen just before the end, but not both for longer than this.
        if set(times.values()) - {1} or len(times) != due or self.now - next_at > 8 * TICK:
            verdict.times_lost_or_doubled.append(f"{dict(times)}, and the next is at {next_at}")
        return verdict


if __name__ == "__main__":
    replay(SignalSimulation, prepare)
