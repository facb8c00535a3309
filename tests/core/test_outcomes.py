"""A run's outcome: whether what was asked for was really granted and done."""

import pytest

from support.flows import condition, edge, external, flow, gate, line, put, sequence
from support.tabletop import Tabletop

EXPIRING = {"deadline_seconds": 60, "on_timeout": "auto_reject"}


def ending(play):
    return play.settle().run.status, play.run.outcome


def test_the_outcome_is_null_until_the_run_ends_and_again_after_a_resume():
    play = Tabletop(flow([gate()]))
    assert ending(play) == ("paused", None)
    play.reject()
    assert ending(play) == ("failed", "rejected")
    play.resume()
    assert ending(play) == ("paused", None)
    play.approve()
    assert ending(play) == ("success", "success")


def test_an_unhandled_end_has_the_outcome_of_its_status_or_code():
    failed, cancelled, expired = (Tabletop(flow([each])) for each in (put("a"), put("a"), gate(**EXPIRING)))
    failed.fail("a", permanent=True)
    cancelled.cancel()
    expired.wait(60)
    assert [play.run.outcome for play in (failed, cancelled, expired)] == ["failed", "cancelled", "timed_out"]


def test_a_handled_rejection_is_the_outcome_even_with_no_node_behind_the_approval():
    play = Tabletop(flow([gate(), put("tell")], [edge("review", "tell", "rejected")]))
    play.reject()
    assert ending(play) == ("success", "rejected")


@pytest.mark.parametrize("marked", ["timed_out", "rejected"])
def test_a_handled_deadline_is_timed_out_whichever_edge_it_took(marked):
    play = Tabletop(flow([gate(**EXPIRING), put("tell")], [edge("review", "tell", marked)]))
    play.wait(60)
    assert ending(play) == ("success", "timed_out")


def test_a_machines_handled_refusal_is_a_rejection():
    play = Tabletop(flow([external(), put("tell")], [edge("ci", "tell", "failed")]))
    play.decide("report", "root", result="failed", node_id="ci")
    assert ending(play) == ("success", "rejected")


def test_choosing_one_of_several_approving_outcomes_refuses_nothing():
    edges = [edge("review", "a", "fast"), edge("review", "b", "slow")]
    play = Tabletop(flow([gate(allowed_outcomes=["fast", "slow"]), put("a"), put("b")], edges))
    play.approve(outcome="fast")
    assert ending(play) == ("success", "success")


@pytest.mark.parametrize(("last", "outcome"), [("approve", "success"), ("reject", "rejected"), ("wait", "timed_out")])
def test_only_the_last_round_of_a_loop_counts(last, outcome):
    edges = [edge("review", "review", "rejected", 1), edge("review", "tell", "exhausted")]
    play = Tabletop(flow([gate(**EXPIRING), put("tell")], edges))
    play.reject()
    play.wait(60) if last == "wait" else play.decide(last, "pat")
    assert ending(play) == ("success", outcome)


@pytest.mark.parametrize(
    ("edges", "outcome"),
    [
        pytest.param([], "failed", id="the gate was never opened"),
        pytest.param([edge("fallback", "large")], "success", id="a fallback went on, and the condition chose"),
    ],
)
def test_a_handled_failure_counts_if_it_kept_a_gate_from_opening(edges, outcome):
    nodes = [put("lookup"), put("fallback"), condition("large", "false"), gate()]
    edges = [*line("lookup", "large"), edge("large", "review", "true"), edge("lookup", "fallback", "failed"), *edges]
    play = Tabletop(flow(nodes, edges))
    play.fail("lookup", permanent=True)
    assert ending(play) == ("success", outcome)


def test_a_handled_failure_with_no_gate_behind_it_is_a_success():
    document = sequence(gate(), put("notify"), put("log"))
    play = Tabletop(flow([*document["nodes"], put("note")], [*document["edges"], edge("notify", "note", "failed")]))
    play.approve()
    play.fail("notify", permanent=True)
    assert ending(play) == ("success", "success")
