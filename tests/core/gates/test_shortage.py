"""A stage that too few can sign escalates, and stalls if that does not help."""

import pytest

from orchestrator.core.gates import transitions
from support.flows import flow, gate, roles, users
from support.tabletop import People, Tabletop

FINANCE = roles("finance")


def asking(people=None, **config):
    return Tabletop(flow([gate(**config)]), people=people, requested_by="root")


def change(play, name, **fields):
    play.people.change(name, **fields)
    play.apply(transitions.recount_signers)
    return play.gate().escalated, play.gate().stalled


@pytest.mark.parametrize("leaving", [{"disabled": True}, {"roles": ()}, {"kind": "agent"}])
def test_a_stage_that_is_left_short_escalates_to_its_fallbacks(leaving):
    play = asking(approvers=FINANCE, mode="all", fallback_approvers=users("dan"), human_only=True)
    play.approve("ann")
    assert change(play, "bob", **leaving) == (True, False)
    play.approve("cat")
    assert play.approve("dan").record.closed_gate


def test_a_stage_with_enough_left_does_not_escalate():
    play = asking(approvers=FINANCE, min_approvals=2, fallback_approvers=users("dan"))
    play.approve("ann")
    assert change(play, "ann", disabled=True) == change(play, "bob", disabled=True) == (False, False)
    assert change(play, "cat", disabled=True) == (True, False)


def test_admins_are_told_once_and_the_gate_recovers():
    play = asking(approvers=users("ann"), fallback_approvers=users("dan"))
    change(play, "ann", disabled=True)
    assert change(play, "dan", disabled=True) == change(play, "eve", disabled=True) == (True, True)
    assert change(play, "ann", disabled=False) == (True, False)
    assert (play.notices.count("gate_stalled"), play.notices.count("gate_escalated")) == (1, 1)


@pytest.mark.parametrize(
    "config",
    [
        {"approvers": users("anne")},
        {"approvers": users("anne"), "fallback_approvers": roles("Finance")},
        {"approvers": FINANCE, "min_approvals": 4},
        {"approvers": users("root"), "allow_self_approval": False},
        {"exclude": ["pat", "root"]},
        {"subject_binding": {"type": "commit", "sha": {"from_state": "missing"}}},
    ],
)
def test_a_gate_that_opens_with_too_few_is_stalled(config):
    play = asking(**config)
    assert (play.gate().stalled, play.notices.count("gate_stalled")) == (True, 1)


def test_a_later_stage_stalls_when_it_begins():
    play = asking(stages=[{"approvers": users("ann")}] * 2, distinct_approvers=True)
    assert not play.gate().stalled
    play.approve("ann")
    assert play.gate().stalled


def test_one_signer_among_many_leavers_is_enough():
    people = People()
    for number in range(50):
        people.add(f"a{number}", "lead", disabled=True)
    assert not asking(people, approvers=roles("lead")).gate().stalled


@pytest.mark.parametrize(("mode", "names"), [("all", ["ann", "bbo"]), ("majority", ["ann", "bbo", "kat"])])
def test_a_mistyped_name_stalls_the_stage_instead_of_lowering_the_number_needed(mode, names):
    play = asking(approvers=users(*names), mode=mode)
    assert (play.gate().panel.needed, play.gate().stalled) == (2, True)
    assert not play.approve("ann").record.closed_gate
    assert change(play, "bob", aliases=("bbo",)) == (False, False)
    assert play.approve("bob").record.closed_gate


def test_a_fallback_can_sign_for_a_mistyped_name():
    play = asking(approvers=users("ann, bbo"), mode="all", fallback_approvers=users("dan"))
    assert not play.approve("ann").record.closed_gate
    assert play.approve("dan").record.closed_gate


def test_no_seat_is_counted_for_a_disabled_user_an_excluded_name_or_a_second_name():
    people = People().add("gone", disabled=True).add("amy", email="amy@example.com")
    named = users("amy", "AMY@example.com", "gone", "stranger")
    assert asking(people, approvers=named, mode="all", exclude=["stranger"]).gate().panel.needed == 1
