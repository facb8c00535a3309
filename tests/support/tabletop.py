"""Plays one run on the pure core, with no database.

As with the store, each command starts from what was saved, so a change that the core does not hand over is lost.
"""

import pickle
from dataclasses import replace

from orchestrator.core import lifecycle, live_steps
from orchestrator.core.gates import decisions, idempotency, ladder
from orchestrator.core.gates.records import Decision
from orchestrator.core.gates.signers import eligibility, reassignment
from orchestrator.core.graph import work
from orchestrator.core.graph.advance import advance
from orchestrator.core.run import Actor, Run, activation_id
from orchestrator.core.turn import Records, Turn
from orchestrator.core.users import User
from orchestrator.definition import document
from orchestrator.errors import OrchestratorError

TABLES = ("input", "state", "joins", "exits", "work", "gates", "decisions")
START = 1_800_000_000.0  # Friday 15 January 2027, 08:00 UTC.
ADMIN = Actor("root")


def _copy(value):
    return pickle.loads(pickle.dumps(value))


class People:
    def __init__(self):
        self.by_name, self.delegate_of = {}, {}
        for name in ("ann", "bob", "cat"):
            self.add(name, "finance")
        self.add("lee", "lead")
        self.add("lou", "legal")
        self.add("dan")
        self.add("eve")
        self.add("pat", "approver")
        self.add("root", "admin")

    def add(self, name, *roles, **fields):
        self.by_name[name] = User(name, roles, **fields)
        return self

    def change(self, name, **fields):
        self.by_name[name] = replace(self.by_name[name], **fields)

    def members(self, tags):
        return [person for _, person in sorted(self.by_name.items()) if not person.tags.isdisjoint(tags)]

    def some_members(self, tags, enough):
        return self.members(tags)[:enough]

    def delegators(self, delegate):
        return [self.by_name[name] for name, to in sorted(self.delegate_of.items()) if to == delegate.name]

    def delegates(self, delegators):
        return [self.by_name[self.delegate_of[each.name]] for each in delegators if each.name in self.delegate_of]


class Tabletop:
    """`state`, `joins`, `exits`, `work`, `gates` and `decisions` are the saved rows, as dicts."""

    def __init__(self, flow, input=None, *, people=None, **run_fields):
        self.graph = document.check(flow).graph
        self.people = people or People()
        self.now = START
        self.run = Run("run", "flow", 1, START, **run_fields)
        for name in TABLES:
            setattr(self, name, {})
        self.steps, self.events, self.notices = {}, [], []
        self.apply(lambda turn: lifecycle.start(turn, input or {}, ADMIN))

    def apply(self, command):
        run, tables = _copy((self.run, [getattr(self, name) for name in TABLES]))
        records = Records(run)
        for name, rows in zip(TABLES, tables, strict=True):
            getattr(records, name).learn(rows, everything=True)
        turn = Turn(self.graph, records, self.people, self.now)
        try:
            result = command(turn)
        except OrchestratorError:
            untouched = all(dict(getattr(records, name)) == getattr(self, name) for name in TABLES)
            assert untouched and replace(run, state_bytes=self.run.state_bytes) == self.run, "a refusal changed the run"
            assert not (turn.steps or turn.events or turn.notices), "a refusal left a trace"
            raise
        advance(turn)
        self.run = run
        for name in TABLES:
            written, removed = getattr(records, name).take_changes()
            setattr(self, name, {k: v for k, v in (getattr(self, name) | written).items() if k not in removed})
        for step in turn.steps:
            assert self.steps.setdefault(step.number, step) is step, "a step ended twice"
        self.events += turn.events
        self.notices += [notice.kind for notice in turn.notices]
        return result

    def claim(self, node_id):
        return self.apply(lambda turn: work.claim(turn, self.job(node_id).number, "worker"))

    def finish(self, node_id, output=None):
        return self._end_attempt(node_id, lambda turn, job: work.succeed(turn, job, output))

    def fail(self, node_id, error="boom", **options):
        self._end_attempt(node_id, lambda turn, job: work.fail(turn, job, error, **options))

    def lose(self, node_id):
        self._end_attempt(node_id, work.recover)

    def _end_attempt(self, node_id, how):
        self.claim(node_id)
        job = self.job(node_id)
        return self.apply(lambda turn: how(turn, work.current(turn, job.number, job.attempts)))

    def settle(self):
        """Runs all queued work as `set` would."""
        while job := next((each for each in self.work.values() if each.phase == "ready"), None):
            self.finish(job.node_id, live_steps.work_step(self.graph, job).input)
        return self

    def wait(self, seconds=0):
        self.now += seconds
        while self.apply(lambda turn: ladder.fire_due(turn, self.work)):
            pass

    def decide(self, operation, name, *, relay=None, **fields):
        """A name that is no user's is a stranger whom a bridge speaks for."""
        person = self.people.by_name.get(name) or User(name, known=False)
        voter = decisions.Voter(person, Actor(name, f"key-{name}"), relay and self.people.by_name[relay])
        seen = self.run.last_step
        while self.apply(ladder.fire_due):
            pass
        return self.apply(lambda turn: decisions.decide(turn, voter, Decision(operation, **fields), seen))

    def approve(self, name="pat", node_id=None, **fields):
        return self.decide("approve", name, node_id=node_id, **fields)

    def reject(self, name="pat", node_id=None, **fields):
        return self.decide("reject", name, node_id=node_id, **fields)

    def reassign(self, leaver, heir, node_id="review"):
        self._at_gate(node_id, lambda turn, gate: reassignment.reassign(turn, gate, leaver, heir, "away", ADMIN))

    def comment(self, name, text, node_id="review"):
        self._at_gate(node_id, lambda turn, gate: reassignment.comment(turn, gate, text, Actor(name)))

    def _at_gate(self, node_id, act):
        self.apply(lambda turn: act(turn, idempotency.open_gate(turn, None, node_id)))

    def cancel(self):
        self.apply(lambda turn: lifecycle.cancel(turn, ADMIN, None))

    def resume(self):
        self.apply(lambda turn: lifecycle.resume(turn, ADMIN))

    def repair(self, **fields):
        self.apply(lambda turn: lifecycle.repair(turn, lifecycle.Repair("mend", **fields), ADMIN))

    def job(self, node_id):
        return next(each for each in self.work.values() if each.node_id == node_id)

    def gate(self, node_id="review"):
        return next(each for each in self.gates.values() if each.node_id == node_id)

    def activation(self, node_id="review"):
        return activation_id(self.run.id, self.gate(node_id).number)

    def voters(self, node_id="review"):
        return [vote.person for vote in self.gate(node_id).votes]

    def eligible(self, node_id="review"):
        return [p.name for p in eligibility.eligible(self.gate(node_id), self.graph.policies[node_id], self.people)]

    def all_steps(self):
        steps = [*self.steps.values(), *map(live_steps.gate_step, self.gates.values())]
        steps += [live_steps.work_step(self.graph, each) for each in self.work.values()]
        return sorted(steps, key=lambda step: step.number)

    def history(self, node_id):
        """The statuses of the node's steps, oldest first."""
        return [step.status for step in self.all_steps() if step.node_id == node_id]

    def happened(self, *kinds):
        return [event for event in self.events if event.kind in kinds]
