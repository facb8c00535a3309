"""Random graphs, finished in random orders, against a separate statement of the rules of edges, joins and loops."""

from collections import Counter
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import OrchestratorError
from support.flows import condition, edge, flow, gate, node, tool
from support.seeds import tries
from support.tabletop import Tabletop

KINDS = ["tool", "tool", "human_gate", "human_gate", "condition", "merge", "delay"]
OUTCOMES = {
    "tool": [None, None, "failed"],
    "human_gate": [None, None, "yes", "also", "no"],
    "condition": ["true", "false"],
}
APPROVING = (None, "yes", "also")


def behind(edges, starts):
    found = set(starts)
    while more := {e["target"] for e in edges if e["source"] in found and "max_loops" not in e} - found:
        found |= more
    return found


def random_flow(chance):
    nodes, edges = [], []
    for name in "abcdefgh"[: chance.randint(2, 8)]:
        for source in chance.sample(nodes, min(len(nodes), chance.choice([0, 1, 1, 2, 2, 3]))):
            edges.append(edge(source["id"], name, chance.choice(OUTCOMES.get(source["type"], [None]))))
        by_kind = {
            "tool": tool(name, "set", retry={"max_attempts": chance.randint(1, 2)}),
            "human_gate": gate(name, allowed_outcomes=["yes", "also"], rejection_outcomes=["no"]),
            "condition": condition(name, "flag"),
            "merge": node(name, "merge", require=chance.choice(["any", "all"])),
            "delay": node(name, "delay", seconds=chance.randint(0, 3)),
        }
        nodes.append(by_kind[chance.choice(KINDS)])
    for index, source in enumerate(nodes):
        name = source["id"]
        free = sorted(
            {*OUTCOMES.get(source["type"], [])} - {None, *(e.get("outcome") for e in edges if e["source"] == name)}
        )
        if free and chance.random() < 0.5:
            target = chance.choice([each["id"] for each in nodes if name in behind(edges, [each["id"]])])
            edges.append(edge(name, target, chance.choice(free), chance.randint(1, 2)))
            if nodes[index + 1 :] and chance.random() < 0.5:
                edges.append(edge(name, chance.choice(nodes[index + 1 :])["id"], "exhausted"))
    return flow(nodes, edges)


class Referee:
    """Reads the steps as they end, and works out from the document alone what may run."""

    def __init__(self, document, reached):
        self.nodes = {each["id"]: each for each in document["nodes"]}
        self.edges, self.reached = document["edges"], reached
        self.took = {}  # The edges that each node took in this round; None if it was skipped.
        self.refusers, self.loops, self.read, self.stuck = set(), Counter(), 0, False

    def forward(self, end, name):
        return [e for e in self.edges if e[end] == name and "max_loops" not in e]

    def is_due(self, name):
        return name not in self.took and all(e["source"] in self.took for e in self.forward("target", name))

    def may_run(self, name):
        taken = [e for edges in self.took.values() for e in edges or ()]
        inputs = [e in taken for e in self.forward("target", name)]
        if inputs and not (all if self.nodes[name]["config"].get("require") == "all" else any)(inputs):
            return False
        for refuser in self.refusers & self.took.keys():
            left = [
                e["target"] for e in self.forward("source", refuser) if e.get("outcome") in APPROVING and e not in taken
            ]
            if name in behind(self.edges, left) and name not in behind(taken, [refuser]):
                self.reached["refusal"] += 1
                return False
        return True

    def ended(self, step):
        name, kind, failed = step.node_id, self.nodes[step.node_id]["type"], step.status == "failed"
        assert self.is_due(name) and self.may_run(name) == (step.status != "skipped")
        self.refusers.discard(name)
        if step.status == "skipped":
            self.took[name] = None
            return
        outcome = "failed" if kind == "tool" and failed else step.outcome
        outcomes = {None, outcome} if outcome in APPROVING else {outcome}
        own = {e.get("outcome"): e for e in self.edges if e["source"] == name}
        if outcome == "failed" and step.attempts < self.nodes[name]["config"]["retry"]["max_attempts"]:
            assert self.stuck
            return
        if kind == "condition" and failed:  # Its loop was a dead end.
            assert any("max_loops" in e for e in own.values())
            self.stuck = True
            return
        if outcome in ("failed", "no") and outcome not in own:
            self.stuck = True
            return
        if "max_loops" in (loop := own.get(outcome, {})):
            spent = self.loops[name] == loop["max_loops"]
            if not spent and self.took.get(loop["target"], []) is not None:
                self.loops[name] += 1
                self.reached["loop"] += 1
                self.took = {k: v for k, v in self.took.items() if k not in behind(self.edges, [loop["target"]])}
                return
            if not (spent and "exhausted" in own):
                self.stuck = True
                return
            self.reached["exhausted"] += 1
            outcomes = {"exhausted"}
        self.took[name] = [e for e in self.forward("source", name) if e.get("outcome") in outcomes]
        if kind == "human_gate" or failed:
            self.refusers.add(name)

    def check(self, play):
        for step in list(play.steps.values())[self.read :]:
            self.reached[step.status] += 1
            if step.status not in ("superseded", "cancelled"):
                self.ended(step)
        self.read, run = len(play.steps), play.run
        live = [each.node_id for each in (*play.work.values(), *play.gates.values())]
        assert len(live) == len(set(live)) and all(self.is_due(name) and self.may_run(name) for name in live)
        assert (run.status == "failed") == self.stuck
        if run.status == "failed":
            assert not play.gates and all(each.executing for each in play.work.values())
        elif run.status == "cancelled":
            assert not live
        else:
            assert set(live) == set(filter(self.is_due, self.nodes))
            assert run.status in (("pending", "running") if play.work else ("paused",) if play.gates else ("success",))
        assert (run.live_work, run.open_gates) == (len(play.work), len(play.gates))
        assert [step.number for step in play.all_steps()] == list(range(1, run.last_step + 1))
        assert [event.seq for event in play.events] == list(range(1, run.last_event + 1))
        assert play.exits.keys() == self.took.keys()
        arrived = {name: sum(e["source"] in self.took for e in self.forward("target", name)) for name in self.nodes}
        waiting = {name: count for name, count in arrived.items() if 0 < count < len(self.forward("target", name))}
        assert {name: join.arrived for name, join in play.joins.items()} == waiting


def move_on(play, chance):
    """Takes one live step further."""
    each = chance.choice([*play.work.values(), *play.gates.values()])
    if each.number in play.gates:
        outcome = chance.choice(["yes", "yes", "also", "no"])
        play.decide("reject" if outcome == "no" else "approve", "pat", node_id=each.node_id, outcome=outcome)
    elif each.phase == "ready":
        play.claim(each.node_id)
    elif not each.executing:
        play.wait(chance.choice([1, 1, 1, 300]))
    elif chance.random() < 0.3:
        play.fail(each.node_id)
    else:
        play.finish(each.node_id, {"flag": chance.random() < 0.5})


def test_every_run_keeps_the_rules_and_comes_to_an_end():
    reached = Counter()

    @settings(max_examples=tries(250, 2000))
    @given(st.randoms(use_true_random=True))
    def play_one(chance):
        document = random_flow(chance)
        play, referee = Tabletop(document, {"flag": chance.random() < 0.5}), Referee(document, reached)
        resumes = 3
        for _ in range(2000):
            referee.check(play)
            luck, is_live = chance.random(), play.work or play.gates
            if play.run.status == "failed" and resumes and (luck < 0.5 or not is_live):
                resumes, referee.stuck = resumes - 1, False
                play.resume()
            elif not is_live:
                break
            elif luck < 0.1:
                with suppress(OrchestratorError):  # The tabletop checks that a refusal changes nothing.
                    play.cancel() if luck < 0.01 else play.approve(activation_id=f"run-{chance.randint(1, 9)}")
            else:
                move_on(play, chance)
        assert play.run.ended

    play_one()
    assert min(reached[each] for each in ("refusal", "loop", "exhausted", "skipped", "superseded", "cancelled")) >= 5
