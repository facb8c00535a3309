"""Signatures also cover the run's input, and a gate's input that a later node reads whole."""

import pytest

from orchestrator.core.gates import gate_draft
from orchestrator.errors import InvalidRequest
from support.flows import condition, edge, flow, gate, put, roles, sequence, users
from support.tabletop import Tabletop

TWO = {"approvers": roles("finance"), "min_approvals": 2}
ALL = {"approvers": roles("finance"), "mode": "all"}


def sign(play, name, **input):
    return play.approve(name, "review", input=input).record


@pytest.mark.parametrize(("input", "defaults"), [({"amount": 5}, {}), ({}, {"amount": 5})])
def test_a_value_that_only_the_caller_reads_is_signed(input, defaults):
    play = Tabletop(flow([gate(**TWO)]) | {"defaults": defaults}, input)
    assert sign(play, "ann").signed == {"amount": 5}
    assert sign(play, "bob", amount=50_000).signed == {"amount": 50_000}
    assert play.voters() == ["bob"]
    assert gate_draft.context(play.gate(), play.graph.policies["review"]) == {"amount": 50_000}
    sign(play, "ann", amount=50_000)
    assert play.state["amount"] == 50_000


def test_repeating_an_input_value_is_no_edit():
    play = Tabletop(flow([gate(**TWO)]), {"amount": 5})
    sign(play, "ann")
    assert sign(play, "bob", amount=5).closed_gate


def test_a_branch_that_changes_an_unread_input_key_does_not_change_what_was_signed():
    play = Tabletop(flow([gate(**TWO), put("side")]), {"amount": 5})
    sign(play, "ann")
    play.finish("side", {"amount": 6})
    last = sign(play, "bob")
    assert (last.closed_gate, last.signed) == (True, {"amount": 5})


@pytest.mark.parametrize(
    "reader",
    [
        put("pay", all="{approval_review.input}"),
        put("pay", all="To {approval_review}"),
        condition("pay", "approval_review.input[field] == 'A'"),
        condition("pay", "approval_review['in' + 'put'].account == 'A'"),
        condition("pay", "approval_review.input.get(field) == 'A'"),
        condition("pay", "(approval_review or null).input.account == 'A'"),
        condition("pay", "[approval_review.input][0].account == 'A'"),
        condition("pay", "get('none', approval_review).input.account == 'A'"),
        condition("pay", r"approval_review.input['\x61ccount'] == 'A'"),
        condition("pay", "approval_review  # the first gate\n.input.account == 'A'"),
        gate("pay", show=["approval_review"]),
        gate("pay", subject_binding={"type": "t", "all": {"from_state": "approval_review"}}),
        gate(
            "pay",
            subject_binding={"type": "t", "all": {"from_node_output": {"node_id": "review", "output_id": "input"}}},
        ),
    ],
)
@pytest.mark.parametrize("first", [{}, {"account": "A"}])
def test_a_second_signer_cannot_swap_or_add_what_a_later_node_may_read(reader, first):
    play = Tabletop(sequence(gate(**TWO), reader), {"field": "account"})
    sign(play, "ann", **first)
    sign(play, "bob", account="B")
    assert (play.voters(), play.gate().values["account"]) == (["bob"], "B")


@pytest.mark.parametrize(
    "expression", ["approval_review.approved", "approval_review.input.get('sum')", "'approval_review.input.note' > ''"]
)
def test_a_remark_that_no_node_reads_is_no_edit(expression):
    play = Tabletop(sequence(gate(**TWO), condition("pay", expression)))
    sign(play, "ann", note="fine")
    assert sign(play, "bob", note="agreed").closed_gate


def test_a_signed_input_key_that_no_node_reads_may_be_changed_later():
    edges = [edge("first", "review"), edge("review", "sorry", "rejected")]
    play = Tabletop(flow([gate("first", approvers=users("lee")), gate(**ALL), put("sorry")], edges), {"note": "a"})
    play.approve("lee")
    sign(play, "ann", note="b")
    play.reject("bob", input={"note": "c"})
    play.fail("sorry")
    play.repair(state={"note": "d"})
    assert play.state["note"] == "d"


def stored_by_schema_0002(play, *inputs):
    """Gives the gate's votes these inputs, as that release held them: outside the signed values."""
    stored = play.gate()
    stored.signed_input = None
    for vote, input in zip(stored.votes, inputs, strict=True):
        vote.input = input
        stored.held |= input


def test_a_gate_parked_by_an_earlier_release_notices_an_edit():
    play = Tabletop(sequence(gate(**TWO), put("pay", all="{approval_review.input}")))
    sign(play, "ann")
    stored_by_schema_0002(play, {"account": "A"})
    assert gate_draft.context(play.gate(), play.graph.policies["review"]) == {"account": "A"}
    sign(play, "bob", account="B")
    assert play.voters() == ["bob"]


def test_an_edit_that_an_earlier_release_missed_opens_the_gate_anew():
    play = Tabletop(flow([gate(**ALL)]), {"amount": 5})
    sign(play, "ann")
    sign(play, "bob")
    stored_by_schema_0002(play, {}, {"amount": 50_000})
    sign(play, "cat")
    assert (play.voters(), play.gate().values) == (["cat"], {"amount": 50_000})
    sign(play, "ann")
    sign(play, "bob")
    assert (play.run.status, play.state["amount"]) == ("success", 50_000)


def test_auto_approve_does_not_pass_an_edit_that_an_earlier_release_missed():
    play = Tabletop(flow([gate(**TWO, deadline_seconds=9, on_timeout="auto_approve")]), {"amount": 5})
    sign(play, "ann")
    stored_by_schema_0002(play, {"amount": 50_000})
    play.wait(9)
    assert play.run.status == "paused"


@pytest.mark.parametrize("fix", [{"state": {"account": "X"}}, {"node_id": "pay", "output": {"account": "X"}}])
def test_a_repair_cannot_supply_what_nobody_signed(fix):
    play = Tabletop(sequence(gate(), put("pay", to="{account}")))
    play.approve()
    with pytest.raises(InvalidRequest, match="nobody signed"):
        play.repair(**fix)


def test_a_repair_may_give_the_output_of_a_step_behind_the_gate():
    play = Tabletop(sequence(gate(), put("charge"), put("tell", text="{charge_id}")))
    play.approve()
    play.fail("charge")
    play.repair(node_id="charge", output={"charge_id": 7})
    assert play.settle().state["text"] == 7


def test_a_repair_may_supply_what_only_a_later_gate_reads():
    play = Tabletop(sequence(gate(), gate("later", approvers=users("{boss}"))))
    play.approve()
    play.repair(state={"boss": "lee"})
    assert play.eligible("later") == ["lee"]
