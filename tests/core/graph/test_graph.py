"""Edges, joins, refusals and loops."""

from itertools import combinations

import pytest

from orchestrator_client import limits
from support.flows import condition, edge, flow, gate, line, node, put, sequence
from support.tabletop import Tabletop


def diamond(require):
    nodes = [condition("pick", "left"), put("a"), put("b"), node("join", "merge", require=require), put("end")]
    return flow(
        nodes, [edge("pick", "a", "true"), edge("pick", "b", "false"), edge("b", "join"), *line("a", "join", "end")]
    )


def rework(*more_edges, max_loops=1):
    loop = edge("review", "draft", "rejected", max_loops)
    document = sequence(put("draft"), gate(), put("send"), edges=[loop, *more_edges])
    document["nodes"] += [put(each["target"]) for each in more_edges]
    return document


def test_a_join_waits_for_every_input_and_runs_once():
    play = Tabletop(flow([put("a"), put("b"), put("c")], [edge("a", "c"), edge("b", "c")]))
    play.finish("a")
    assert play.history("c") == []
    play.finish("b")
    assert (play.history("c"), play.joins) == (["queued"], {})


@pytest.mark.parametrize(("require", "status"), [("any", "success"), ("all", "skipped")])
def test_a_merge_after_an_untaken_branch(require, status):
    play = Tabletop(diamond(require), {"left": True}).settle()
    assert (play.history("b"), play.history("join"), play.history("end")) == (["skipped"], [status], [status])
    assert play.run.status == "success"


@pytest.mark.parametrize(("value", "taken"), [("red", "a"), (2, "b"), (2.0, "b"), (None, "c"), ("blue", "c")])
def test_a_condition_takes_the_edge_that_equals_its_value_as_text(value, taken):
    edges = [edge("pick", "a", "red"), edge("pick", "b", "2"), edge("pick", "c", "default")]
    play = Tabletop(flow([condition("pick", "x"), put("a"), put("b"), put("c")], edges), {"x": value})
    assert [job.node_id for job in play.work.values()] == [taken]


@pytest.mark.parametrize(("input", "cause"), [({"x": "blue"}, "blue"), ({}, "x")])
def test_a_condition_with_no_edge_or_no_value_fails_the_run(input, cause):
    play = Tabletop(flow([condition("pick", "x"), put("a")], [edge("pick", "a", "red")]), input)
    assert (play.run.error_code, play.history("pick"), play.history("a")) == ("step_failed", ["failed"], [])
    assert cause in play.run.error


def test_a_conditions_result_with_no_edge_ends_that_branch():
    assert Tabletop(flow([condition("c", "x"), put("a")], [edge("c", "a", "true")]), {"x": 0}).run.status == "success"


@pytest.mark.parametrize(("leads_on", "status"), [([], "skipped"), ([edge("sorry", "ship")], "success")])
def test_a_node_behind_a_rejected_gate_runs_only_if_the_rejection_edge_leads_to_it(leads_on, status):
    edges = [*line("review", "pack", "ship"), edge("other", "ship"), edge("review", "sorry", "rejected"), *leads_on]
    play = Tabletop(flow([gate(), put("other"), put("pack"), put("sorry"), put("ship")], edges)).settle()
    play.reject()
    assert play.settle().history("ship") == [status]


def test_a_handled_failure_blocks_the_nodes_behind_the_success_edge():
    edges = [edge("a", "end"), edge("b", "end"), edge("a", "mend", "failed")]
    play = Tabletop(flow([put("a"), put("b"), put("mend"), put("end")], edges))
    play.fail("a")
    assert (play.settle().history("end"), play.history("mend")) == (["skipped"], ["success"])
    assert play.state == {"error": {"node_id": "a", "message": "boom"}}


def test_a_skipped_gate_blocks_no_later_node():
    edges = [edge("c", "review", "true"), edge("review", "end"), edge("b", "end")]
    play = Tabletop(flow([condition("c", "false"), gate(), put("b"), put("end")], edges)).settle()
    assert play.history("end") == ["success"]


def test_a_loop_runs_its_target_again_under_a_new_idempotency_key():
    play = Tabletop(rework())
    first = play.job("draft").inserts["$idempotency_key"]
    play.settle().reject(input={"why": "tone"})
    assert play.job("draft").inserts["$idempotency_key"] != first
    assert play.state == {"why": "tone", "approval_review": {"approved": False, "input": {"why": "tone"}}}
    play.settle().approve()
    assert (play.settle().history("review"), play.history("send")) == (["failed", "success"], ["success"])


def test_an_exhausted_loop_fails_the_run_and_its_count_never_resets():
    play = Tabletop(rework())
    play.settle().reject()
    for _ in range(2):
        play.settle().reject()
        assert play.run.error_code == "loop_exhausted"
        play.resume()
    assert play.history("draft") == ["success"] * 2


def test_an_exhausted_loop_takes_its_exhausted_edge():
    play = Tabletop(rework(edge("review", "quit", "exhausted")))
    play.settle().reject()
    play.settle().reject()
    assert (play.settle().history("quit"), play.history("send")) == (["success"], ["skipped"])


def test_a_loop_supersedes_what_is_live_and_drops_the_records_of_cleared_gates():
    edges = [
        *(edge("draft", each) for each in ("review", "done", "open", "slow")),
        edge("review", "draft", "rejected", 1),
    ]
    play = Tabletop(flow([put("draft"), gate(), gate("done"), gate("open"), put("slow")], edges))
    play.finish("draft")
    play.claim("slow")
    play.approve("pat", "done")
    play.reject("pat", "review")
    assert (play.history("open"), play.history("slow")) == (["superseded"], ["superseded"])
    assert list(play.state) == ["approval_review"]


def test_a_join_keeps_what_a_branch_outside_the_loop_delivered():
    edges = [*line("draft", "review", "end"), edge("side", "end"), edge("review", "draft", "rejected", 1)]
    play = Tabletop(flow([put("draft"), gate(), put("side"), put("end")], edges))
    play.settle().reject()
    play.settle().approve()
    assert (play.settle().history("side"), play.history("end")) == (["success"], ["success"])


def test_a_loop_cannot_lead_to_a_node_that_was_skipped():
    edges = [
        edge("c", "a", "true"),
        edge("c", "review", "false"),
        edge("a", "review"),
        edge("review", "a", "rejected", 1),
    ]
    play = Tabletop(flow([condition("c", "false"), put("a"), gate()], edges))
    play.reject()
    assert (play.run.error_code, play.history("a")) == ("step_failed", ["skipped"])


def test_a_loop_of_control_nodes_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "LOOPED_NODES", 20)
    play = Tabletop(flow([condition("c", "true")], [edge("c", "c", "true", 1000)]))
    assert (play.run.error_code, len(play.steps)) == ("loop_exhausted", 22)
    assert "limit of 20 nodes" in play.run.error


def test_large_values_and_many_edges_count_towards_the_limit_on_looping(monkeypatch):
    monkeypatch.setattr(limits, "LOOPED_NODES", 100)
    heavy = Tabletop(flow([condition("c", "text != ''")], [edge("c", "c", "true", 1000)]), {"text": "x" * 200_000})
    assert (heavy.run.error_code, len(heavy.steps)) == ("loop_exhausted", 4)
    names = [f"m{number}" for number in range(40)]
    edges = [edge(a, b) for a, b in combinations([*names, "c"], 2)] + [edge("c", "m0", "true", 1000)]
    dense = Tabletop(flow([*(node(name, "merge") for name in names), condition("c", "true")], edges))
    assert (dense.run.error_code, len(dense.steps)) == ("loop_exhausted", 2 * 41)


def test_the_status_follows_the_run():
    play = Tabletop(sequence(put("a"), gate(), put("b"), node("nap", "delay", seconds=5)))
    seen = [play.run.status]
    for act in (lambda: play.claim("a"), lambda: play.finish("a"), play.approve, play.settle, lambda: play.wait(5)):
        act()
        seen.append(play.run.status)
    assert seen == ["pending", "running", "paused", "pending", "running", "success"]
    assert " ".join(event.kind for event in play.events) == (
        "run_started step_succeeded gate_opened run_paused gate_voted gate_resolved "
        "step_succeeded step_succeeded run_succeeded"
    )
