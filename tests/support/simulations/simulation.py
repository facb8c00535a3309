"""A fleet on one thread: the real engine and store, with every other part played by a seeded die.

Each process is a generator that yields wherever it may crash, freeze or be overtaken. To replay a seed and read what
happened: `PYTHONPATH=tests python -m support.simulations.simulation SEED`.
"""

import random
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from orchestrator.beat import lost_work, timers
from orchestrator.core.gates.records import Decision
from orchestrator.core.users import User
from orchestrator.definition.model.nodes import CeleryTaskConfig
from orchestrator.engine.commands import decisions, runs, steps
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries.gates import approvals
from orchestrator.errors import Conflict, GateClosed, Unavailable
from orchestrator.settings import Settings
from orchestrator.store import lock_waits, rows, tables
from orchestrator.store.runs import queue
from support import witness
from support.engines import Bench, first_claim, migrated_database
from support.simulations import promise

LEASE, TICK = 2, 1
RUNS, STORMY_SECONDS, CALM_SECONDS, MOVES_PER_SECOND = 3, 10, 60, 40
ROOT = Caller.system("simulation")
_KEPT = ("workflows", "workflow_versions", "users", "user_tags")


def prepare(database):
    bench = Bench(database)
    for name in promise.REVIEWERS:
        bench.user(name, "reviewer")
    for document in promise.DOCUMENTS:
        bench.save(document)
    return database


@dataclass(eq=False)
class _Process:
    name: str
    program: object
    life: object = None
    # What it has committed and not yet published.
    unsent: list = field(default_factory=list)
    holder: str | None = None
    wakes_at: float = 0


class _RacedEngine(Engine):
    """Lets other processes move in the midst of a command that holds no lock, and loses connections."""

    @contextmanager
    def unit(self, now, *, locked):
        self.locked = locked
        with super().unit(now, locked=locked) as unit:
            yield unit
            if unit.deliveries and self.world.happens("commands lost", 0.3):
                unit.deliveries.clear()

    def change(self, run_id, command, **options):
        def raced(turn):
            if self.locked:
                return command(turn)
            self.world.overtake()
            result = command(turn)
            self.world.overtake()
            return result

        if self.world.happens("database down", 0.02):
            raise Unavailable("Down")
        if not self.world.is_locked(run_id) and self.world.happens("run locked", 0.01):
            self.world.locked_until[run_id] = self.world.now + self.world.die.uniform(0, 3 * LEASE)
        if self.world.is_locked(run_id):
            raise lock_waits.Locked("Locked")
        result = super().change(run_id, raced, **options)
        if self.world.happens("commit unacknowledged", 0.03):
            self.world.moving[-1].unsent.clear()
            raise Unavailable("Committed, but the connection was lost")
        return result


class Simulation:
    """Odd seeds have hand-off on. `trace` is all that happened, and `faults` counts it by kind."""

    # By name, so that a test can take one out.
    DUTIES = ((timers, "fire"), (lost_work, "sweep"))

    def __init__(self, database, seed):
        with database.transaction() as connection:
            for table in tables.metadata.tables.keys() - _KEPT:
                connection.exec_driver_sql(f"DELETE FROM {table}")
        self.die, self.handoff, self.stormy = random.Random(seed), seed % 2, True
        self.now, self.order = 1_800_000_000.0, count()
        settings = Settings(lease_seconds=LEASE, tick_seconds=TICK)
        self.engine = _RacedEngine(database, self, settings, clock=lambda: self.now, chance=self.die)
        self.engine.world = self
        self.trace, self.faults, self.in_flight, self.moving = [], Counter(), [], []
        self.started, self.cancelled, self.answers, self.executions = [], set(), [], []
        # The team's queue of tasks, ours of their results, and the attempts that a worker has run or sent.
        self.tasks, self.results, self.begun = [], [], set()
        self.locked_until, self.abandoned = {}, []
        self.fleet = [_Process(f"worker {n}", self._worker) for n in range(3)]
        self.fleet += [_Process("team's worker", self._team_worker), _Process("result reader", self._result_reader)]
        self.fleet += [_Process(f"beat {n}", self._beat) for n in range(2)]
        self.clients = [_Process(f"starter {n}", self._starter) for n in range(RUNS)]
        self.clients += [_Process(name, self._reviewer) for name in promise.REVIEWERS]

    def run(self):
        """A storm of faults, then calm until every run has ended. Returns the verdict."""
        for second in range(STORMY_SECONDS + CALM_SECONDS):
            self.stormy = second < STORMY_SECONDS
            for _ in range(MOVES_PER_SECOND):
                self._move()
            self._pass_a_second()
            if not self.stormy and self._settled():
                break
        verdict = self.judge()
        verdict.abandoned += self.abandoned
        return verdict

    def judge(self):
        return promise.judge(self.engine, self.started, self.cancelled, self.answers, self.executions)

    def is_locked(self, run_id):
        return self.locked_until.get(run_id, 0) > self.now

    def happens(self, fault, odds):
        if not self.stormy or self.die.random() >= odds:
            return False
        self.faults[fault] += 1
        self._note(fault)
        return True

    def overtake(self):
        if len(self.moving) == 1 and self.happens("overtaken", 0.15):
            for _ in range(6):
                self._move()
            self.engine.locked = False

    # The broker

    def publish(self, messages):
        self.moving[-1].unsent += [("step", message.activation_id, first_claim(message)) for message in messages]

    def send_marker(self, name, sent_at):
        self.moving[-1].unsent.append(("marker", name, sent_at))

    def _flush(self, process):
        if process.unsent:
            yield "commit"
        while process.unsent:
            message = process.unsent.pop(0)
            for _ in range(0 if self.happens("dropped", 0.1) else 1 + self.happens("repeated", 0.15)):
                delay = self.die.uniform(0, 3 * LEASE) if self.happens("delayed", 0.1) else 0
                self.in_flight.append((self.now + delay, message))

    def _receive(self):
        if arrived := [each for each in self.in_flight if each[0] <= self.now]:
            taken = self.die.choice(arrived) if self.happens("reordered", 0.3) else arrived[0]
            self.in_flight.remove(taken)
            return taken[1]
        return None

    # The processes

    def _worker(self, process):
        while (message := self._receive()) is None:
            yield None
        yield "receive"
        if message[0] == "marker":
            lost_work.resend(self.engine, *message[1:])
            yield from self._flush(process)
            return
        process.holder = holder = f"task-{next(self.order)}"
        claim = yield from self._insist(process, steps.claim, message[1], holder, self._nonce(), message[2])
        while claim:
            yield "claim"
            self.begun.add((claim.activation_id, claim.attempt))
            if isinstance(claim.config, CeleryTaskConfig):
                self.tasks.append(claim)
                break
            outcome = self._execute(claim)
            if claim.attempt <= claim.config.params["failures"]:
                outcome = steps.Outcome(error="Not yet")
            if self.happens("slow tool", 0.15):
                ends_at = self.now + self.die.uniform(0, 2 * LEASE)
                while self.now < ends_at:
                    yield None
            yield "run"
            offer = steps.Handoff(holder, ["orchestrator"], 300, self._nonce()) if self.handoff else None
            finished = yield from self._insist(process, steps.finish, claim, outcome, offer)
            self._note(f"{claim.activation_id} attempt {claim.attempt}: recorded={finished.recorded}")
            self.faults.update({"late result": not finished.recorded, "hand-off": bool(finished.successor)})
            claim = finished.successor
        self._check_nothing_abandoned(holder)
        process.holder = None

    def _nonce(self):
        return str(next(self.order))

    def _execute(self, claim):
        key = claim.inserts["$idempotency_key"]
        self.executions.append(witness.Execution(claim.run_id, claim.node_id, claim.attempt, key, next(self.order)))
        return steps.Outcome(witness.output(claim.node_id, claim.attempt, key))

    def _check_nothing_abandoned(self, holder):
        """A worker that did not crash has begun every attempt that it claimed, even if it never heard of the claim."""
        with self.engine.database.connect() as connection:
            held = connection.execute(tables.queue.select().where(tables.queue.c.holder == holder)).all()
        for row in held:
            work = rows.WORK.load(row.body)
            if (f"{row.run_id}-{row.number}", work.attempts) not in self.begun:
                self.abandoned.append(work.node_id)

    def _team_worker(self, process):
        while not self.tasks:
            yield None
        claim = self.tasks.pop(0)
        yield "receive"
        self.results.append((steps.Attempt(claim.run_id, claim.number, claim.attempt, None), self._execute(claim)))

    def _result_reader(self, process):
        """A result stays on its queue until it is stored, so a crash makes it come again."""
        while not self.results:
            yield None
        result = self.results[0]
        yield "receive"
        finished = yield from self._insist(process, steps.finish, *result)
        self.faults.update({"task result": finished.recorded})
        with suppress(ValueError):
            self.results.remove(result)

    def _beat(self, process):
        next_tick = self.now + (TICK if process is self.fleet[-1] else 3 * TICK)
        for module, duty in self.DUTIES:
            with suppress(Unavailable):
                getattr(module, duty)(self.engine)
            yield from self._flush(process)
        while self.now < next_tick:
            yield None

    def _starter(self, process):
        shape = self.die.choice(list(promise.SHAPES))
        started = yield from self._insist(process, runs.start, ROOT, shape, {}, idempotency_key=process.name)
        self.started.append(started.run_id)
        if self.die.random() < 0.1:
            for _ in range(self.die.randrange(25)):
                yield None
            self.cancelled.add(started.run_id)
            with suppress(Conflict):
                yield from self._insist(process, runs.cancel, ROOT, started.run_id)
        self.clients.remove(process)

    def _reviewer(self, process):
        looked_at = self.now
        with self.engine.database.connect() as connection:
            any_open = connection.exec_driver_sql("SELECT count(*) FROM gates").scalar()
        for shown in approvals.listed(self.engine, ROOT, _shown).items if any_open else []:
            run_id, node_id, activation = shown
            if self.die.random() < 0.4 or any(each[:4] == (*shown, process.name) for each in self.answers):
                continue
            process.holder = activation
            yield None  # What they saw grows stale.
            approved, sent_at = self.die.random() < 0.75, next(self.order)
            decision = Decision("approve" if approved else "reject", activation_id=activation)
            try:
                caller = Caller(User(process.name, ("reviewer",)))
                yield from self._insist(process, decisions.decide, caller, run_id, decision)
                self.answers.append(promise.Answer(run_id, node_id, activation, process.name, approved, sent_at))
            except GateClosed:
                self.faults["decision lost a race"] += 1
            process.holder = None
        while self.now == looked_at:
            yield None

    def _insist(self, process, command, *arguments, **options):
        """Repeats a command until it is answered. A client outlives the API, which may die once it has committed."""
        while True:
            try:
                result = command(self.engine, *arguments, **options)
            except Unavailable:
                yield None
                continue
            if process in self.clients and self.happens("crash of the API", 0.15):
                process.unsent.clear()
                yield None
                continue
            yield from self._flush(process)
            return result

    # The scheduler

    def _move(self):
        process = self.die.choice(self.fleet + self.clients)
        if process in self.moving or process.wakes_at > self.now:
            return
        self.moving.append(process)
        process.life = process.life or process.program(process)
        if (after := next(process.life, "end")) == "end":
            process.life = None
        elif after and process in self.fleet:
            self._note(after)
            if self.happens(f"crash after {after}", 0.05):
                process.life, process.holder, process.unsent = None, None, []
            elif self.happens("frozen", 0.08):
                process.wakes_at = self.now + self.die.uniform(0, 3 * LEASE)
        self.moving.pop()

    def _pass_a_second(self):
        self.now += 1
        if self.happens("broker wiped", 0.05):
            for wiped in (self.in_flight, self.tasks, self.results):
                wiped.clear()
        if holders := [each.holder for each in self.fleet if each.holder and each.wakes_at <= self.now]:
            with self.engine.database.connect() as connection:
                queue.renew(connection, holders, self.now + LEASE)

    def _settled(self):
        if len(self.clients) > len(promise.REVIEWERS) or any(each.holder for each in self.fleet + self.clients):
            return False
        with self.engine.database.connect() as connection:
            return not connection.exec_driver_sql("SELECT count(*) FROM runs WHERE finished_at IS NULL").scalar()

    def _note(self, what):
        self.trace.append(f"{self.now % 1000:3.0f} s  {self.moving[-1].name if self.moving else 'broker'}: {what}")


def _shown(each):
    return each.run.id, each.gate.node_id, f"{each.run.id}-{each.gate.number}"


def replay(kind, prepare):
    """Runs the seed on the command line, prints all that happened, and exits with 1 if a promise was broken."""
    with tempfile.TemporaryDirectory() as directory, migrated_database("sqlite", directory) as opened:
        simulation = kind(prepare(opened), int(sys.argv[1]))
        breaches = simulation.run().breaches()
    print(*simulation.trace, *breaches, sep="\n")
    sys.exit(bool(breaches))


if __name__ == "__main__":
    replay(Simulation, prepare)
