from orchestrator.core.plan import replay
from orchestrator.engine.commands import signals
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import plans
from orchestrator.tools.registry import tool as register
from support.flows import condition, edge, flow, gate, node, put, sequence, tool

LEAD, FINANCE = "review: 1 of role:admin", "review: 1 of role:finance"
executed = []


@register(name="plans_look_up")
def look_up(order):
    executed.append(order)
    return {"amount": order * 1000}


def review(threshold, **config):
    stages = [{"approvers": ["role:admin"]}, {"approvers": ["role:finance"], "when": f"amount > {threshold}"}]
    return gate(stages=stages, **config)


def refund(threshold):
    return sequence(review(threshold), tool("pay", "pays_real_money"))


def plan(bench, document, **options):
    found = plans.of_document(bench.engine, bench.admin, document, **options)
    return {each.run_id: (each.before, each.after) for each in found.runs}, found.unchanged, found.unknown


def test_the_route_names_the_runs_that_would_differ_and_saves_nothing(bench, rest):
    runs = {amount: bench.start(refund(1000), {"amount": amount}) for amount in (50, 500, 2000, 9000)}
    client = rest()
    assert client.post("/api/workflows/plan", json=refund(5000)).json() == {
        "workflow_id": "flow",
        "version": 1,
        "weaker": True,
        "changes": [
            "Gate 'review': stage 2: it applies if `amount > 5000`, "
            "where it applied if `amount > 1000` (may be weaker)."
        ],
        "runs": [{"run_id": runs[2000], "before": [LEAD, FINANCE], "after": [LEAD]}],
        "unchanged": 3,
        "unknown": 0,
    }
    stricter = client.post("/api/workflows/plan?runs=3", json=refund(100)).json()
    assert (stricter["weaker"], [each["run_id"] for each in stricter["runs"]], stricter["unchanged"]) == (
        False,
        [runs[500]],
        2,
    )
    assert client.get("/api/workflows/flow").json()["version"] == 1
    assert client.post("/api/workflows/plan?runs=1001", json=refund(1)).status_code == 422
    assert client.post("/api/workflows/plan", json={"name": "Flow"}).json()["error"]["code"] == "invalid_workflow"
    renamed = client.post("/api/workflows/plan", json=refund(1000) | {"name": "Other"}).json()
    assert (renamed["version"], renamed["weaker"], renamed["runs"]) == (None, True, [])


def test_a_replay_uses_recorded_outputs_and_does_not_guess_those_that_it_lacks(bench):
    def document(threshold, order="{order}"):
        return sequence(tool("look", "plans_look_up", {"order": order}), review(threshold))

    bench.start(document(1500), {"order": 1})
    large = bench.start("flow", {"order": 2})
    bench.start("flow", {"order": 3}, work=False)
    executed.clear()
    assert plan(bench, document(2500)) == ({large: ([LEAD, FINANCE], [LEAD])}, 1, 1)
    assert plan(bench, document(1500, order=7)) == ({}, 0, 3)
    assert executed == []


def test_a_replay_follows_edits_rejections_and_loops(bench):
    def document(threshold):
        first = gate("draft", rejection_outcomes=["again"])
        return sequence(put("begin"), first, review(threshold), edges=[edge("draft", "begin", "again", 3)])

    edited = bench.start(document(1000), {"amount": 5})
    bench.decide(edited, "reject")
    bench.decide(edited, input={"amount": 2000})
    twice = "draft: 1 of those who may approve gates (2 times)"
    assert plan(bench, document(5000)) == ({edited: ([twice, LEAD, FINANCE], [twice, LEAD])}, 0, 0)


def test_a_run_that_would_skip_the_gate_or_fail_differs(bench):
    run_id = bench.start(refund(1000), {"amount": 50})
    skipping = flow([condition("large", "amount > 100"), review(1000)], [edge("large", "review", True)])
    assert plan(bench, skipping)[0] == {run_id: ([LEAD], [])}
    [(_, [fault])] = plan(bench, refund("limit"))[0].values()
    assert fault.startswith("The run fails:")
    assert "limit" in fault


def test_a_replay_follows_children_with_their_own_recordings(bench):
    def child(threshold):
        return sequence(tool("look", "plans_look_up", {"order": "{item}"}), review(threshold), name=f"Over {threshold}")

    def parent(name):
        return sequence(node("each", "for_each", workflow=name, items="{orders}"), put("done"))

    bench.save(child(2500))
    bench.start(parent(bench.save(child(1500))), {"orders": [1, 3]})
    differing = bench.start("flow", {"orders": [1, 2]})
    bench.advance(1)
    lead, finance = f"each / {LEAD} (2 times)", f"each / {FINANCE}"
    assert plan(bench, parent("over-2500")) == ({differing: ([lead, finance], [lead])}, 1, 0)
    assert len(plan(bench, child(2500) | {"id": "over-1500"})[0]) == 1


def test_a_rejected_child_leads_where_it_really_did(bench):
    def parent(threshold):
        call = node("sub", "workflow", workflow={"nodes": [gate("first")]})
        return flow([call, review(threshold)], [edge("sub", "review", "rejected")])

    run_id = bench.start(parent(1000), {"amount": 2000})
    bench.decide(bench.run(run_id).steps[0].child_run_ids[0], "reject")
    first = "sub / first: 1 of those who may approve gates"
    assert plan(bench, parent(5000)) == ({run_id: ([first, LEAD, FINANCE], [first, LEAD])}, 0, 0)


def test_a_run_that_is_too_long_to_replay_is_unknown(bench, monkeypatch):
    bench.start(refund(1000), {"amount": 50})
    monkeypatch.setattr(replay, "MOVES_PER_RUN", 1)
    assert plan(bench, refund(5)) == ({}, 0, 1)


def test_a_replay_passes_delays_and_uses_recorded_signals(bench):
    def document(threshold):
        quote = node("quote", "signal", name="quoted", key="{order}", deadline_seconds=60)
        nodes = [node("pause", "delay", seconds=1), quote, put("copy", amount="{quote.amount}"), review(threshold)]
        return sequence(*nodes, edges=[edge("quote", "late", "timed_out")]) | {"nodes": [*nodes, gate("late")]}

    quoted, _ = (bench.start(document(1000), {"order": order}) for order in "ab")
    bench.advance(1)
    signals.send(bench.engine, Caller.system("test"), "quoted", "a", {"amount": 2000})
    bench.advance(60)
    bench.start("flow", {"order": "c"})
    assert plan(bench, document(5000)) == ({quoted: ([LEAD, FINANCE], [LEAD])}, 1, 1)


def test_a_replay_follows_clean_up_once_the_run_has_ended(bench):
    def document(threshold):
        return sequence(gate("first"), **{"finally": {"nodes": [review(threshold)]}})

    ended, _ = (bench.start(document(1000), {"amount": 2000}) for _ in range(2))
    bench.decide(ended)
    first, lead, finance = "first: 1 of those who may approve gates", f"finally / {LEAD}", f"finally / {FINANCE}"
    assert plan(bench, document(5000)) == ({ended: ([first, lead, finance], [first, lead])}, 0, 1)
