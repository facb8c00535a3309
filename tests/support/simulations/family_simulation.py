"""The simulation, with families: children, lists, clean-up and turns, which an operator cancels and resumes.

To replay a seed: `PYTHONPATH=tests python -m support.simulations.family_simulation SEED`.
"""

from contextlib import suppress

from orchestrator.beat import run_commands
from orchestrator.engine.commands import runs, steps
from orchestrator.errors import Conflict
from support.engines import Bench
from support.simulations import family_promise, simulation
from support.simulations.simulation import ROOT, Simulation, replay

_OVER_MAX_PARALLEL = (
    "SELECT parent_id FROM runs WHERE workflow_id = 'list.each' AND status IN ('running', 'paused') "
    "GROUP BY parent_id HAVING count(*) > 2"
)


def prepare(database):
    bench = Bench(database)
    for name in simulation.promise.REVIEWERS:
        bench.user(name, "reviewer")
    for document in family_promise.DOCUMENTS:
        bench.save(document)
    return database


class FamilySimulation(Simulation):
    DUTIES = (*Simulation.DUTIES, (run_commands, "sweep"))

    def __init__(self, database, seed, shape=None):
        super().__init__(database, seed)
        self.shape = shape or self.die.choice(list(family_promise.SHAPES))
        self.seen = family_promise.Seen()
        # For each worker, the run of the attempt that it has in hand, and what the worker was when it claimed it.
        self.in_hand = {}

    def judge(self):
        return family_promise.judge(self.engine, self.started, self.answers, self.executions, self.seen)

    def _starter(self, process):
        """Starts a run, and then meddles with its family until the storm is over."""
        input = {"things": [1, 2, 3]}
        started = yield from self._insist(process, runs.start, ROOT, self.shape, input, idempotency_key=process.name)
        self.started.append(started.run_id)
        while self.stormy:
            yield None
            if self.happens("cancelled", 0.025):
                yield from self._meddle(
                    process, self._cancel, "finished_at IS NULL AND workflow_id NOT LIKE '%%.finally'"
                )
            elif self.die.random() < 0.3:
                yield from self._meddle(process, self._resume, "status = 'failed'")
        self.clients.remove(process)

    def _meddle(self, process, command, among):
        if found := self._select(f"SELECT id FROM runs WHERE {among} ORDER BY id"):
            with suppress(Conflict):
                yield from self._insist(process, command, self.die.choice(found))

    def _cancel(self, engine, run_id):
        runs.cancel(engine, ROOT, run_id)
        self.seen.cancelled_at[run_id] = next(self.order)

    def _resume(self, engine, run_id):
        runs.resume(engine, ROOT, run_id)
        self.faults["resumed a root" if run_id in self.started else "resumed a child"] += 1

    def _insist(self, process, command, *arguments, **options):
        """Notes each claim, with a moment that is certain to be before its commit."""
        asked_at, worker = next(self.order), (process.holder, process.wakes_at)
        self.in_hand.pop(process, None)
        result = yield from super()._insist(process, command, *arguments, **options)
        claim = result.successor if isinstance(result, steps.Finished) else result
        if isinstance(claim, steps.Claim):
            self.seen.claims.append((claim.run_id, asked_at))
            self.in_hand[process] = claim.run_id, worker
        return result

    def _execute(self, claim):
        # A worker that has crashed or frozen since its claim may rightly have been given up.
        alongside = [run_id for each, (run_id, was) in self.in_hand.items() if was == (each.holder, each.wakes_at)]
        under_way = self._select("SELECT id FROM runs WHERE parent_id IS NULL AND status IN ('running', 'paused')")
        if crowded := self._select(_OVER_MAX_PARALLEL):
            self.seen.crowded += crowded
        if claim.run_id in alongside:
            self.seen.moments.append(family_promise.Moment(claim.run_id, alongside, under_way))
        return super()._execute(claim)

    def _settled(self):
        return super()._settled() and not self._select("SELECT run_id FROM commands UNION SELECT run_id FROM queue")

    def _select(self, query):
        with self.engine.database.connect() as connection:
            return connection.exec_driver_sql(query).scalars().all()


if __name__ == "__main__":
    replay(FamilySimulation, prepare)
