"""The replay and `weaker` are worked out independently, so each checks the other."""

import random
from collections import Counter
from copy import deepcopy

from orchestrator.core.plan import differences
from orchestrator.core.plan.recording import Recording
from orchestrator.core.plan.replay import Replayer
from orchestrator.core.run import Run
from orchestrator.definition.document import check
from support.flows import condition, edge, flow, gate, node, put
from support.seeds import tries

NUMBERS = [-5, 0, 10, 100]
INPUTS = [{"a": a, "b": b} for a in (-9, 0, 10, 50, 200) for b in (-5, 5, 100)]


def when(chance, depth=0):
    number, order = chance.choice(NUMBERS), chance.choice([">", ">=", "<", "<=", "=="])
    plain = [f"a {order} {number}", f"{number} {order} b", f"a - {number} {order} b", f"a * {number} {order} 50"]
    if depth > 1 or chance.random() < 0.5:
        return chance.choice(plain)
    one, other = when(chance, depth + 1), when(chance, depth + 1)
    return chance.choice([f"not ({one})", f"({one}) and ({other})", f"({one}) or ({other})"])


def stage(chance):
    needs = chance.choice([{}, {}, {"mode": "all"}, {"mode": "majority"}, {"min_approvals": 2}, {"min_approvals": 3}])
    approvers = chance.sample(["role:x", "role:y", "role:z"], chance.randint(1, 2))
    return {"approvers": approvers, **needs, **({"when": when(chance)} if chance.random() < 0.7 else {})}


def document(parts):
    child = {"nodes": [gate("inner", stages=parts["inner"])]}
    nodes = [
        put("prepare", b=parts["b"]),
        condition("check", parts["check"]),
        gate(stages=parts["outer"]),
        node("sub", "workflow", workflow=child, input={"a": parts["passed"], "b": "{b}"}),
    ]
    edges = [
        edge("prepare", "check"),
        edge("check", "review", True),
        edge("check", "sub", False),
        edge("review", "sub"),
    ]
    return flow(nodes, edges)


def changed(chance, parts):
    parts = deepcopy(parts)
    stages = parts[chance.choice(["inner", "outer"])]
    place = chance.randrange(len(stages))
    one, text = stages[place], stages[place].get("when", "a > 0")
    match chance.randrange(12):
        case 0:
            parts |= chance.choice([{"check": when(chance)}, {"b": 0}, {"passed": "{b}"}])
        case 1:
            stages.insert(place, stage(chance))
        case 2 if len(stages) > 1:
            del stages[place]
        case 3:
            stages.reverse()
        case 4 | 5:
            name = chance.choice(["approvers", "when"])
            stages[place] = stage(chance) | {"approvers": one["approvers"]} | ({name: one[name]} if name in one else {})
        case 6:
            one["approvers"] = stage(chance)["approvers"]
        case 7:
            one["when"] = f"({text}) {chance.choice(['and', 'or'])} ({when(chance)})"
        case 8:
            one["when"] = text.replace(*chance.sample([" > ", " >= ", " < ", " <= "], 2), 1)
        case _:
            present = [each for each in NUMBERS if str(each) in text.split()] or NUMBERS
            words = (str(chance.choice(NUMBERS)) if w == str(chance.choice(present)) else w for w in text.split())
            one["when"] = " ".join(words)
    return parts


def covers(new, old):
    """Whether any signatures that satisfy `new` would have satisfied `old`, whoever holds the roles."""
    if old.needed.isdigit():
        enough = int(new.needed) >= int(old.needed) if new.needed.isdigit() else old.needed == "1"
        return enough and set(new.approvers) <= set(old.approvers)
    return new.approvers == old.approvers and new.needed in (old.needed, "all")


def can_match(olds, news):
    return not olds or any(
        covers(new, olds[0]) and can_match(olds[1:], news[:i] + news[i + 1 :]) for i, new in enumerate(news)
    )


def test_whenever_a_replay_finds_fewer_or_other_signatures_the_change_is_weaker():
    seen = Counter()
    for seed in range(tries(150, 500)):
        chance = random.Random(seed)
        stages = {name: [stage(chance) for _ in range(chance.randint(1, 3))] for name in ("inner", "outer")}
        parts = {"check": when(chance), "b": "{b}", "passed": "{a}", **stages}
        before, after = (check(document(each)).graph for each in (parts, changed(chance, parts)))
        weaker = any(each.weaker for each in differences.between(before, after, lambda *_: None))
        replayer, verdict = Replayer(lambda *_: None), "same"
        for input in INPUTS:
            recording = Recording(Run("run", "flow", 1, 0), input)
            old, new = (replayer.replay(graph, recording) for graph in (before, after))
            if not can_match(old.requirements, new.requirements):
                assert weaker, (seed, input)
                verdict = "fewer"
                break
            if not (weaker or old.is_like(new)):
                verdict = "more"
        seen[verdict] += 1
    # Neither a `weaker` that is always true nor a replay that finds nothing would pass.
    assert min(seen["fewer"], seen["more"]) >= 10, seen
