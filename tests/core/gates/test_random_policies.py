"""Random policies and random commands at their gate, checked against an independent model of who must sign."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from orchestrator.errors import OrchestratorError
from support.flows import gate, put, roles, sequence, users
from support.seeds import tries
from support.tabletop import Tabletop

NAMES = ["ann", "bob", "cat", "lee", "lou", "dan", "eve"]
REQUESTER, FALLBACK = "ann", "eve"
CHOICES = {"amount": [50, 500, 5000], "account": ["A", "B"], "payee": ["bob", "lee", "nobody"]}
HOUR, DAY = 3600, 86400
DEADLINE = 20 * HOUR
CALENDAR = {"time_zone": "UTC", "days": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"], "hours": "09:00-17:00"}


def business_seconds(moment):
    return moment // DAY * 8 * HOUR + min(max(moment % DAY - 9 * HOUR, 0), 8 * HOUR)


def random_policy(chance):
    def stage(*whens):
        count = chance.choice([{}, {"mode": "all"}, {"mode": "majority"}, {"min_approvals": 2}])
        return {
            "approvers": roles(*chance.sample(["finance", "lead", "legal"], 2)),
            "when": chance.choice(whens),
            **count,
        }

    config = {name: chance.random() < 0.7 for name in ("allow_self_approval", "allow_delegation", "human_only")}
    return config | {
        "stages": [stage(None), *(stage(None, "amount > 100") for _ in range(chance.randint(0, 2)))],
        "distinct_approvers": chance.random() < 0.3,
        "exclude": chance.choice([[], ["{payee}"]]),
        "form": chance.choice([None, {"properties": {key: {} for key in CHOICES}}]),
        "fallback_approvers": users(FALLBACK),
        "reminders": [{"after_seconds": 3 * HOUR, "action": "escalate"}],
        "deadline_seconds": DEADLINE,
        "on_timeout": chance.choice(["escalate", "auto_reject"]),
    }


@dataclass
class Signature:
    human: str
    seat: str
    stage: int
    values: dict


class Approvals(RuleBasedStateMachine):
    def __init__(self, reached):
        super().__init__()
        self.reached = reached

    @initialize(chance=st.randoms(use_true_random=True))
    def start(self, chance):
        self.chance, self.policy = chance, random_policy(chance)
        calendar = chance.choice([None, CALENDAR])
        self.clock = business_seconds if calendar else float
        pay = put("pay", what="{amount} {account} {payee}")
        document = sequence(gate(**self.policy), pay, calendar=calendar)
        document["nodes"] += [put(f"side{number}") for number in range(2)]
        self.play = Tabletop(document, {"amount": chance.choice([50, 500]), "payee": "nobody"}, started_by=REQUESTER)
        self.people, self.passed, self.last_vote = self.play.people, None, None
        self.somebody_delegates()
        self.ask_afresh()
        self.judge()

    def ask_afresh(self):
        self.values = {key: value for key, value in self.play.state.items() if key in CHOICES}
        self.signatures, self.handed, self.needed, self.stages = [], {}, {}, set()
        self.barred = set() if self.policy["allow_self_approval"] else {REQUESTER}
        self.opened_at, self.first_event = self.play.now, len(self.play.events) - 4
        self.see({})

    def see(self, changes):
        self.values = self.values | changes
        self.barred |= {self.values["payee"]} if self.policy["exclude"] else set()
        self.stages |= {i for i, s in enumerate(self.policy["stages"]) if not s["when"] or self.values["amount"] > 100}

    def is_fit(self, name):
        person = self.people.by_name[name]
        return not (name in self.barred or person.disabled or (self.policy["human_only"] and person.kind != "human"))

    def asks(self, stage, held_roles):
        return any(each["value"] in held_roles for each in self.policy["stages"][stage]["approvers"])

    def check_eligible(self, human, seat, stage):
        assert self.is_fit(human) and seat not in self.barred
        escalated = any(event.kind == "gate_escalated" for event in self.play.events[max(self.first_event, 0) :])
        as_fallback = seat == FALLBACK and escalated
        if (seat, human) in self.handed and (as_fallback or self.asks(stage, self.handed[seat, human])):
            return "reassigned"
        assert self.is_fit(seat) and (as_fallback or self.asks(stage, self.people.by_name[seat].roles))
        assert human == seat or (self.policy["allow_delegation"] and self.people.delegate_of.get(seat) == human)
        return "own" if human == seat else "delegated"

    def judge(self):
        """After every command."""
        play = self.play
        if play.gates and (stage := play.gate().stage) not in self.needed:
            gone = {name for s in self.signatures for name in (s.human, s.seat) if self.policy["distinct_approvers"]}
            gone |= {seat for seat, _ in self.handed}
            count = sum(self.is_fit(n) and self.asks(stage, self.people.by_name[n].roles) for n in {*NAMES} - gone)
            self.needed[stage] = {"all": count, "majority": count // 2 + 1}.get(
                self.policy["stages"][stage].get("mode"), 1
            )
        if "approval_review" not in play.state:
            assert not play.history("pay")
        elif self.passed is None:
            self.passed = {key: value for key, value in play.state.items() if key in CHOICES}
            self.judge_pass()

    def judge_pass(self):
        assert self.passed == self.values
        blanks = {"account": self.values.get("account")} if self.policy["form"] and "account" in self.values else {}
        good = [each for each in self.signatures if blanks | each.values == self.passed]
        total = 0
        for stage in self.stages:
            needed = max(self.policy["stages"][stage].get("min_approvals", 1), self.needed.get(stage, 1))
            here = [each for each in good if each.stage == stage]
            assert min(len({each.human for each in here}), len({each.seat for each in here})) >= needed
            total += needed
        assert not self.policy["distinct_approvers"] or len({each.human for each in good}) >= total
        self.reached["pass"] += 1
        self.reached["pass after an edit"] += "superseded" in self.play.history("review")

    def some_input(self):
        key = self.chance.choice(list(CHOICES))
        return {key: self.chance.choice(CHOICES[key])}

    def cast(self, name, input):
        gate = self.play.gate()
        self.last_vote = name, {"activation_id": self.play.activation(), "stage": gate.stage, "input": input}
        self.send(*self.last_vote)

    def send(self, name, fields):
        with suppress(OrchestratorError):  # The tabletop checks that a refusal changes nothing.
            before = self.play.decisions
            decided = self.play.approve(name, **fields)
            if decided.idempotent:
                assert decided.record.seq in before and len(self.play.happened("gate_voted")) == sum(
                    record.operation != "timeout" for record in before.values()
                )
                self.reached["repeat"] += 1
                return
            assert self.policy["on_timeout"] == "escalate" or self.elapsed() < DEADLINE
            self.see(fields["input"])
            if not (record := decided.record).lapsed:
                seat = record.on_behalf_of or name
                self.reached[self.check_eligible(name, seat, record.stage)] += 1
                self.signatures.append(Signature(name, seat, record.stage, self.values))
        self.judge()

    def elapsed(self):
        return self.clock(self.play.now) - self.clock(self.opened_at)

    def vote(self, input):
        if self.play.gates:
            eligible = self.play.eligible()
            self.cast(self.chance.choice(eligible if eligible and self.chance.random() < 0.7 else NAMES), input)

    @rule()
    def votes_come_in(self):
        for _ in range(self.chance.randint(1, 3)):
            self.vote({})

    @rule()
    def somebody_edits(self):
        self.vote(self.some_input())
        self.vote({})

    @rule()
    def a_vote_comes_again(self):
        if self.last_vote:
            self.send(*self.last_vote)

    @rule()
    def another_branch_changes_a_value(self):
        sides = [job.node_id for job in self.play.work.values() if job.node_id != "pay"]
        changes = self.some_input()
        # A key that is in neither the state nor a vote is not material yet.
        if sides and self.play.gates and changes.keys() <= self.values.keys():
            if any(self.play.state.get(key) != value for key, value in changes.items()):
                self.see(changes)
            self.play.finish(sides[0], changes)
            self.judge()

    @rule()
    def a_user_changes(self):
        role = self.chance.choice(["finance", "lead", "legal", "other"])
        change = self.chance.choice([{"roles": (role,)}, {"roles": (role,)}, {"disabled": True}, {"kind": "agent"}])
        self.people.change(self.chance.choice(NAMES), **{"disabled": False, "kind": "human"} | change)

    @rule()
    def somebody_delegates(self):
        absent, delegate = self.chance.sample(NAMES, 2)
        self.people.delegate_of[absent] = delegate

    @rule()
    def a_seat_is_reassigned(self):
        leaver, heir = self.chance.sample(NAMES, 2)
        with suppress(OrchestratorError):
            self.play.reassign(leaver, heir)
            seats = [(seat, held) for (seat, holder), held in self.handed.items() if holder == leaver]
            for seat, held in [*seats, (leaver, self.people.by_name[leaver].roles)]:
                self.handed[seat, heir] = {*held, *self.handed.get((seat, heir), ())}

    @rule()
    def somebody_comments(self):
        before = self.play.gates
        with suppress(OrchestratorError):
            self.play.comment(self.chance.choice(NAMES), "Why?")
        assert self.play.gates == before

    @rule()
    def time_passes(self):
        self.play.now += self.chance.choice([1, 4, 15]) * HOUR
        if self.play.gates and self.chance.random() < 0.7:  # Otherwise beat is late.
            self.play.wait()
            deadlines = [event for event in self.play.happened("gate_timed_out") if event.at > self.opened_at]
            assert len(deadlines) == (self.elapsed() >= DEADLINE)
            self.reached["deadline"] += len(deadlines)
            self.judge()

    @rule()
    def the_run_fails_and_is_repaired(self):
        play, fix = self.play, self.some_input()
        with suppress(OrchestratorError):
            if play.gates and self.chance.random() < 0.3:
                play.reject(self.chance.choice(NAMES), "review")
            elif play.history("pay")[-1:] == ["queued"]:
                play.fail("pay")
        if play.run.status != "failed":
            return
        try:
            play.repair(state=fix)
            self.reached["repair"] += 1
        except OrchestratorError:
            play.resume()
        if self.passed is None:
            assert play.gates
            self.ask_afresh()
            self.judge()
        else:
            assert {key: play.state[key] for key in self.passed} == self.passed


def test_no_gate_passes_unless_enough_eligible_people_signed_the_values_that_go_on():
    reached = Counter()
    length = settings(max_examples=tries(300, 1000), stateful_step_count=30)
    run_state_machine_as_test(lambda: Approvals(reached), settings=length)
    wanted = ("pass", "pass after an edit", "delegated", "reassigned", "repeat", "deadline", "repair")
    assert min(reached[each] for each in wanted) >= 5, reached
