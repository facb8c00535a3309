"""Delegation and reassigning."""

import pytest

from orchestrator.core.gates.signers import eligibility
from orchestrator.errors import Conflict, InvalidRequest, NotEligible
from support.flows import flow, gate, roles, users
from support.tabletop import Tabletop

FINANCE, LEAD = roles("finance"), roles("lead")


def asking(delegate_of=None, **config):
    default = {} if "stages" in config else {"approvers": FINANCE, "mode": "all"}
    play = Tabletop(flow([gate(show=["x"], **default | config)]), {"x": 1})
    play.people.delegate_of = delegate_of or {}
    return play


def refused(play, name, why=None, **fields):
    with pytest.raises(NotEligible, match=why):
        play.approve(name, **fields)


def test_a_delegates_vote_records_both_names_and_fills_the_seat():
    play = asking({"ann": "dan"})
    assert play.eligible() == ["ann", "bob", "cat", "dan"]
    record = play.approve("dan").record
    assert (record.person, record.on_behalf_of, play.events[-1].data["on_behalf_of"]) == ("dan", "ann", "ann")
    refused(play, "ann", "counts once")
    assert play.eligible() == ["bob", "cat"]


def test_one_user_counts_once_whoever_they_stand_in_for():
    play = asking({"ann": "cat", "bob": "cat"})
    assert play.approve("cat").record.on_behalf_of is None
    assert play.approve("cat", on_behalf_of="ann").idempotent
    assert play.voters() == ["cat"]


def test_a_delegate_does_not_sign_two_stages_that_need_distinct_people():
    play = asking(
        {"lee": "dan", "ann": "dan"}, stages=[{"approvers": LEAD}, {"approvers": FINANCE}], distinct_approvers=True
    )
    play.approve("dan")
    refused(play, "dan", stage=1)


def test_a_delegate_may_choose_whose_seat_to_fill_even_with_an_edit():
    play = asking({"ann": "dan", "bob": "dan"})
    refused(play, "dan", "cannot stand in for 'cat'", on_behalf_of="cat")
    play.approve("dan", on_behalf_of="Bob", input={"x": 2})
    assert play.eligible() == ["ann", "cat"]


@pytest.mark.parametrize("name", ["ann", "dan"])
@pytest.mark.parametrize("bar", ["excluded", {"disabled": True}, {"kind": "agent"}, {"roles": ("viewer",)}])
def test_a_bar_on_either_of_the_two_holds(name, bar):
    play = asking({"ann": "dan"}, human_only=True, exclude=[name] if bar == "excluded" else [])
    if bar != "excluded":
        play.people.change(name, **bar)
    refused(play, "dan")
    assert "dan" not in play.eligible()


def test_delegation_does_not_chain():
    play = asking({"ann": "dan", "dan": "eve"})
    refused(play, "eve")
    play.reassign("bob", "dan")
    refused(play, "eve")


def test_delegation_needs_a_gate_that_names_approvers_and_allows_it():
    play = asking({"ann": "dan"}, allow_delegation=False)
    refused(play, "dan")
    play = asking({"pat": "dan"}, approvers=None)
    refused(play, "dan")
    with pytest.raises(Conflict, match="names no approvers"):
        play.reassign("pat", "dan")


def test_reassigning_moves_a_seat_and_adds_none():
    play = asking({"ann": "eve"})
    play.reassign("ann", "dan")
    assert (play.events[-1].kind, play.events[-1].data) == (
        "gate_reassigned",
        {"from": "ann", "to": "dan", "reason": "away"},
    )
    assert (play.eligible(), play.gate().panel.needed) == (["bob", "cat", "dan"], 3)
    assert "user:dan" in eligibility.asked_tags(play.gate(), play.graph.policies["review"])
    refused(play, "ann", "handed to 'dan'")
    refused(play, "eve")
    assert play.approve("dan").record.on_behalf_of == "ann"


def test_a_seat_can_be_handed_on_and_back():
    play = asking()
    play.reassign("ann", "dan")
    play.reassign("dan", "eve")
    assert play.eligible() == ["bob", "cat", "eve"]
    play.reassign("eve", "ann")
    assert (play.eligible(), play.gate().handovers) == (["ann", "bob", "cat"], {})


def test_the_seat_of_somebody_who_has_left_is_handed_on_for_later_stages_and_outlasts_an_edit():
    play = asking(stages=[{"approvers": LEAD}, {"approvers": FINANCE, "mode": "all"}])
    play.people.change("ann", disabled=True)
    play.reassign("ann", "lee")
    play.approve("lee", input={"x": 2})
    assert (play.eligible(), play.gate().panel.needed) == (["bob", "cat", "lee"], 3)


def test_a_seat_is_not_stuck_with_an_heir_who_signed_for_somebody_else():
    play = asking({"bob": "dan"})
    play.reassign("ann", "dan")
    play.approve("dan", on_behalf_of="bob")
    play.reassign("dan", "eve")
    assert play.eligible() == ["cat", "eve"]


@pytest.mark.parametrize(
    ("leaver", "heir", "refusal"),
    [
        ("nobody", "lee", InvalidRequest),
        ("bob", "nobody", InvalidRequest),
        ("bob", "root", NotEligible),
        ("bob", "eve", NotEligible),
        ("eve", "lee", Conflict),
        ("lou", "lee", Conflict),
        ("ann", "lee", Conflict),
        ("bob", "cat", Conflict),
        ("bob", "dan", Conflict),
    ],
)
def test_reassigning_lifts_no_bar_and_gives_nobody_two_seats(leaver, heir, refusal):
    play = asking({"ann": "dan"}, approvers=FINANCE + users("eve"), exclude=["eve"])
    play.approve("dan")
    with pytest.raises(refusal):
        play.reassign(leaver, heir)


@pytest.mark.parametrize(("leaver", "heir"), [("ann", "dan"), ("lee", "ann")])
def test_with_distinct_approvers_a_signer_neither_gives_nor_takes_a_later_seat(leaver, heir):
    stages = [{"approvers": FINANCE, "mode": "all"}, {"approvers": users(leaver)}]
    play = asking(stages=stages)
    play.approve("ann")
    play.reassign(leaver, heir)
    play = asking(stages=stages, distinct_approvers=True)
    play.approve("ann")
    with pytest.raises(Conflict):
        play.reassign(leaver, heir)


def test_with_distinct_approvers_an_unused_seat_can_be_handed_on():
    play = asking(distinct_approvers=True)
    play.reassign("ann", "dan")
    assert play.approve("dan").record.on_behalf_of == "ann"


def test_somebody_whom_no_later_stage_asks_has_no_seat_to_hand_on():
    with pytest.raises(Conflict, match="no seat"):
        asking(stages=[{"approvers": LEAD}, {"approvers": FINANCE}]).reassign("lou", "dan")


def test_an_edit_at_a_later_stage_records_the_seat_that_it_fills_at_the_first():
    play = asking({"lee": "ann"}, stages=[{"approvers": LEAD}, {"approvers": FINANCE}])
    play.approve("lee")
    record = play.approve("ann", input={"x": 2}).record
    assert (record.stage, record.on_behalf_of) == (0, "lee")
