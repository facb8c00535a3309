"""A request's prompt and title after an edit."""

from support.flows import flow, gate, users
from support.tabletop import Tabletop

PROMPT = "Refund 900 to Ada?"
EDITED = f"Edited: amount is now 90, not 900. First asked as: {PROMPT}"


def requesting(*approvers):
    review = gate(approvers=users(*approvers), mode="all", show=["amount", "memo"])
    return Tabletop(flow([review]), {"amount": 900, "memo": ""}, prompt=PROMPT)


def test_the_next_signer_and_the_list_of_runs_are_told_of_an_edit():
    play = requesting("ann", "bob")
    play.approve("ann", input={"amount": 90, "remark": "A new key is no edit"})
    assert play.gate().prompt == play.run.title == EDITED
    play.approve("bob")
    assert (play.run.outcome, play.run.title, play.run.prompt) == ("success", EDITED, PROMPT)


def test_an_edit_that_passes_the_gate_at_once_shows_in_its_step():
    play = requesting("ann")
    play.approve("ann", input={"amount": 90})
    assert play.all_steps()[-1].input["prompt"] == play.run.title == EDITED


def test_an_edit_that_is_undone_or_rejected_leaves_the_first_wording():
    undone, rejected = requesting("ann", "bob"), requesting("ann", "bob")
    for play in (undone, rejected):
        play.approve("ann", input={"amount": 90})
    undone.approve("bob", input={"amount": 900})
    rejected.reject("bob")
    assert undone.gate().prompt == undone.run.title == rejected.run.title == PROMPT


def test_a_long_value_is_named_but_not_quoted():
    play = requesting("ann", "bob")
    play.approve("ann", input={"memo": "x" * 100})
    assert play.gate().prompt == f"Edited: memo has changed. First asked as: {PROMPT}"
