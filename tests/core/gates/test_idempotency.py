"""Which gate a decision is about, and what happens when it comes twice."""

import pytest

from orchestrator.core.gates import idempotency
from orchestrator.errors import AmbiguousGate, Conflict, GateClosed, InvalidRequest, NotFound, NotPaused
from support.flows import external, flow, gate, put, roles, sequence
from support.tabletop import Tabletop

TWO = {"approvers": roles("finance"), "min_approvals": 2}


@pytest.mark.parametrize(
    ("nodes", "refusal"),
    [([gate(), put("a")], NotPaused), ([gate(), gate("b")], AmbiguousGate), ([external()], AmbiguousGate)],
)
def test_a_decision_that_names_no_gate_needs_a_run_paused_on_one_human_gate(nodes, refusal):
    assert Tabletop(flow([external(), gate()])).approve().record.node_id == "review"
    with pytest.raises(refusal):
        Tabletop(flow(nodes)).approve()


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"node_id": "a"}, InvalidRequest),
        ({"node_id": "later"}, GateClosed),
        ({"activation_id": "run-1"}, GateClosed),
        ({"activation_id": "run-0"}, NotFound),
        ({"activation_id": "run-3"}, NotFound),
        ({"activation_id": "other-2"}, NotFound),
        ({"activation_id": "run-²"}, NotFound),
        ({"activation_id": "run-2", "node_id": "later"}, InvalidRequest),
        ({"activation_id": "run-2", "gate_id": "review"}, InvalidRequest),
        ({"stage": 1}, GateClosed),
    ],
)
def test_a_decision_that_names_the_wrong_gate_or_activation_is_refused(fields, refusal):
    play = Tabletop(sequence(put("a"), gate(gate_id="sign-off"), gate("later"))).settle()
    with pytest.raises(refusal):
        play.approve(**fields)
    assert play.approve(activation_id="run-2", node_id="review", gate_id="sign-off", stage=0).record.closed_gate


def test_ones_own_repeat_changes_nothing_before_or_after_the_gate_closes():
    play = Tabletop(flow([gate(**TWO)]))
    vote = {"activation_id": play.activation(), "input": {"note": "a"}}
    first = play.approve("ann", **vote)
    for refusal in (Conflict, GateClosed):
        events = len(play.events)
        again = play.approve("ann", **vote, outcome="approved", reason="as I said")
        assert (again.idempotent, again.record, len(play.events)) == (True, first.record, events)
        with pytest.raises(refusal):
            play.approve("ann", **vote | {"input": {"note": "b"}})
        play.approve("bob", **vote)


@pytest.mark.parametrize(
    ("operation", "name", "fields"),
    [
        ("approve", "root", {}),
        ("reject", "pat", {}),
        ("approve", "pat", {"stage": 1}),
        ("approve", "pat", {"node_id": "x"}),
    ],
)
def test_any_other_decision_is_told_who_closed_the_gate(operation, name, fields):
    play = Tabletop(flow([gate()]))
    play.approve()
    with pytest.raises(GateClosed, match=r"closed by pat \(passed\)"):
        play.decide(operation, name, activation_id="run-1", **fields)


def test_over_the_control_protocol_anybody_may_repeat_only_what_closed_the_gate():
    play = Tabletop(flow([gate(**TWO)]))
    play.approve("ann", input={"note": "a"})
    play.approve("bob")
    assert play.approve("cat", activation_id="run-1", anybody_may_repeat=True).idempotent
    with pytest.raises(GateClosed):
        play.approve("cat", activation_id="run-1", anybody_may_repeat=True, input={"note": "a"})


def test_an_idempotency_key_belongs_to_one_caller_and_one_decision():
    play = Tabletop(sequence(gate(), gate("next")))
    play.approve(idempotency_key="k")
    assert play.approve(idempotency_key="k").idempotent
    with pytest.raises(Conflict):
        play.reject(idempotency_key="k")
    assert play.approve("root", idempotency_key="k").record.node_id == "next"


def test_a_repeat_of_a_lapsed_vote_does_not_count_on_the_new_values():
    play = Tabletop(flow([gate(**TWO, show=["x"])]), {"x": 1})
    play.approve("ann")
    play.approve("bob", input={"x": 2})
    assert play.approve("ann", activation_id="run-1").idempotent
    with pytest.raises(GateClosed, match="no longer an open gate"):
        play.approve("cat", activation_id="run-1")
    assert play.voters() == ["bob"]


def test_a_comment_finds_its_gate_by_activation_only_while_it_is_open():
    play = Tabletop(flow([gate(), gate("other")]))
    with pytest.raises(AmbiguousGate, match=r"\(review, other\)"):
        play.approve()
    play.approve("pat", "review")
    assert play.apply(lambda turn: idempotency.open_gate(turn, "run-2", None)).node_id == "other"
    with pytest.raises(GateClosed):
        play.apply(lambda turn: idempotency.open_gate(turn, "run-1", None))
