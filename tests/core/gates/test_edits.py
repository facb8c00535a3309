"""What a signature covers, and what happens when those values change."""

import pytest

from orchestrator.core.gates import gate_draft
from orchestrator.errors import InvalidRequest
from support.flows import condition, edge, flow, gate, line, put, roles, sequence, users
from support.tabletop import START, Tabletop

FINANCE = roles("finance")
TWO = {"approvers": FINANCE, "min_approvals": 2}
LEAD_THEN_FINANCE = [{"approvers": roles("lead")}, {"approvers": FINANCE}]
LEGAL_IF_LARGE = [{"approvers": FINANCE}, {"approvers": roles("legal"), "when": "amount > 100"}]


def form(*keys):
    return {"type": "object", "properties": {key: {} for key in keys}}


def refund(input=None, *, reader=None, edges=(), **config):
    """A gate before a step that reads `amount` and `account`, and a branch beside them."""
    document = sequence(gate(**config), reader or put("pay", paid="{amount}", to="{account}"), edges=edges)
    document["nodes"] += [put("side"), *(put(e["target"]) for e in edges if e["target"] != "review")]
    return Tabletop(document, {"amount": 50} | (input or {}))


def sign(play, name, stage=None, **input):
    return play.approve(name, "review", stage=stage, input=input).record


def test_an_edit_that_satisfies_the_policy_alone_passes_the_gate():
    play = refund(approvers=FINANCE)
    assert sign(play, "ann", amount=60).signed == {"amount": 60}
    assert (play.history("review"), play.state["amount"]) == (["success"], 60)


def test_an_edit_lapses_earlier_votes_and_is_the_first_vote_on_the_new_values():
    play = refund(**TWO, prompt="Pay {amount}?")
    sign(play, "ann", note="fine")
    sign(play, "bob", amount=60)
    assert (play.history("review"), play.voters()) == (["superseded", "waiting"], ["bob"])
    assert (play.gate().prompt, play.state) == ("Pay 60?", {"amount": 50})
    assert [record.lapsed for record in play.decisions.values()] == [True, False]
    assert play.happened("gate_withdrawn")[0].data == {"why": "bob changed amount"}
    sign(play, "ann")
    assert play.state["approval_review"]["input"] == {"amount": 60}


@pytest.mark.parametrize(("amount", "is_edit"), [(1, False), (1.0, False), (True, True), ("1", True)])
def test_values_are_compared_as_json(amount, is_edit):
    play = refund({"amount": 1}, approvers=FINANCE, mode="all")
    sign(play, "ann")
    sign(play, "bob", amount=amount)
    assert play.voters() == (["bob"] if is_edit else ["ann", "bob"])


def test_an_editor_who_may_not_sign_the_first_stage_casts_no_vote():
    play = refund(stages=LEAD_THEN_FINANCE)
    sign(play, "lee")
    assert sign(play, "ann", amount=60).lapsed
    assert (play.gate().stage, play.voters(), play.gate().values) == (0, [], {"amount": 60})


def test_an_edit_at_a_later_stage_counts_for_the_first_and_can_be_repeated():
    play = refund(stages=[{"approvers": FINANCE}] * 2)
    sign(play, "ann")
    edit = {"activation_id": play.activation(), "stage": 1, "input": {"amount": 60}}
    assert play.approve("bob", **edit).record.stage == 0
    assert (play.gate().stage, play.notices.count("stage_opened")) == (1, 1)
    assert play.approve("bob", **edit).idempotent


@pytest.mark.parametrize(("before", "after"), [(50, 500), (500, 50)])
def test_an_edit_adds_stages_but_drops_none(before, after):
    play = refund({"amount": before}, stages=LEGAL_IF_LARGE)
    sign(play, "ann", amount=after)
    assert play.eligible() == ["lou"]


def test_first_supplying_a_key_that_a_when_reads_is_an_edit():
    stages = [{"approvers": FINANCE}, {"approvers": roles("legal"), "when": "get('abroad')"}]
    play = refund(stages=stages, form=form("abroad"))
    sign(play, "ann", abroad=True)
    assert play.eligible() == ["lou"]


def test_an_edit_that_makes_a_when_fail_is_refused():
    with pytest.raises(InvalidRequest, match="cannot be judged"):
        sign(refund(stages=LEGAL_IF_LARGE), "ann", amount="lots")


def test_approvers_stay_as_first_read():
    play = refund({"boss": "lee"}, stages=[{"approvers": FINANCE}, {"approvers": users("{boss}")}])
    sign(play, "ann", boss="ann")
    assert play.eligible() == ["lee"]
    play.finish("side", {"boss": "dan"})
    sign(play, "ann")
    assert play.eligible() == ["lee"]


def test_an_edit_cannot_name_the_approvers_of_a_stage_that_it_adds():
    play = refund(stages=[{"approvers": FINANCE}, {"approvers": users("{boss}"), "when": "amount > 100"}])
    with pytest.raises(InvalidRequest, match="boss"):
        sign(play, "ann", amount=500, boss="ann")


def test_exclusions_only_grow_and_the_number_needed_never_falls():
    play = refund({"payee": "cat"}, approvers=FINANCE, mode="all", exclude=["{payee}"])
    sign(play, "ann", payee="bob")
    assert (play.eligible(), play.gate().panel.needed, play.voters()) == ([], 2, ["ann"])


def test_an_editor_whom_the_edit_excludes_does_not_pass_the_gate():
    play = refund({"payee": "cat"}, approvers=FINANCE, exclude=["{payee}"])
    sign(play, "ann", payee="ann")
    assert (play.eligible(), play.voters()) == (["bob"], [])


def test_a_fallback_who_may_sign_alone_may_edit_alone():
    play = refund(
        approvers=FINANCE, fallback_approvers=users("dan"), reminders=[{"after_seconds": 1, "action": "escalate"}]
    )
    play.wait(1)
    assert sign(play, "dan", amount=60).closed_gate


@pytest.mark.parametrize(("config", "voters"), [({}, ["bob"]), ({"form": form("account")}, ["ann", "bob"])])
def test_a_later_signer_may_fill_only_the_blanks_of_the_form(config, voters):
    play = refund(approvers=FINANCE, mode="all", **config)
    sign(play, "ann")
    sign(play, "bob", account="A")
    assert play.voters() == voters
    sign(play, "cat", account="B")
    assert play.voters() == ["cat"]


def test_later_signers_see_what_the_first_supplied():
    play = refund({"ticket": "T"}, **TWO, show=["ticket", "absent"])
    sign(play, "ann", account="A", note="fine")
    assert gate_draft.context(play.gate(), play.graph.policies["review"]) == {"ticket": "T", "account": "A"}
    assert play.history("review") == ["waiting"]


@pytest.mark.parametrize(
    "reader",
    [
        put("pay", paid="{approval_review.input.sum}"),
        put("pay", all="{approval_review.input}"),
        put("pay", all="{approval_review}"),
        condition("pay", "approval_review.input.sum-1 > 9"),
        condition("pay", "approval_review['input'].get('sum', 0) > 9"),
        gate("pay", prompt="Pay {approval_review.input.sum}?"),
        gate("pay", stages=[{"approvers": FINANCE, "when": "get('approval_review').input['sum'] > 9"}]),
    ],
)
def test_input_that_is_read_from_the_gates_record_is_signed_too(reader):
    play = refund(reader=reader, **TWO, form=form("sum"))
    sign(play, "ann", sum=5)
    sign(play, "bob", sum=5000)
    assert play.voters() == ["bob"]


def test_a_key_that_only_the_rejecting_branch_reads_is_not_material():
    edges = [edge("review", "pay"), edge("review", "sorry", "rejected")]
    play = Tabletop(flow([gate(**TWO), put("pay"), put("sorry", text="{note}")], edges))
    sign(play, "ann", note="a")
    assert sign(play, "bob", note="b").closed_gate


def test_a_rejection_discards_edits_and_cannot_release_them():
    play = refund(**TWO, edges=[edge("review", "sorry", "rejected")])
    sign(play, "ann", amount=60)
    for amount in (60, 70):
        with pytest.raises(InvalidRequest, match="rejection_form"):
            play.reject("bob", "review", input={"amount": amount})
    play.reject("bob", "review", input={"amount": 50})
    assert play.state["amount"] == 50


def test_a_rejection_form_may_declare_a_material_key():
    play = refund(rejection_form=form("amount"), edges=[edge("review", "sorry", "rejected")])
    play.reject("pat", "review", input={"amount": 40})
    assert play.state["amount"] == 40


def test_another_branch_that_changes_a_material_key_opens_the_gate_anew():
    play = refund(**TWO, deadline_seconds=100)
    sign(play, "ann", amount=60, account="A", note="fine")
    play.wait(10)
    play.finish("side", {"amount": 70})
    assert (play.voters(), play.gate().values) == ([], {"amount": 70, "account": "A"})
    assert (play.gate().held, play.gate().deadline_at) == ({"account": "A"}, START + 100)


@pytest.mark.parametrize("output", [{"amount": 50}, {"other": 1}, {"account": "A"}])
def test_votes_stay_if_another_branch_changes_no_signed_value(output):
    play = refund(**TWO)
    sign(play, "ann")
    play.finish("side", output)
    assert (play.voters(), play.gate().values.get("account")) == (["ann"], output.get("account"))


def test_another_branch_that_first_supplies_what_the_gate_shows_opens_it_anew():
    play = refund(**TWO, show=["risk"])
    sign(play, "ann")
    play.finish("side", {"risk": "high"})
    assert play.voters() == []


def test_another_branch_that_breaks_a_when_fails_the_gate():
    play = refund(stages=LEGAL_IF_LARGE)
    play.finish("side", {"amount": "lots"})
    assert (play.history("review"), play.run.error_code) == (["superseded", "failed"], "step_failed")
    with pytest.raises(InvalidRequest):
        play.repair(state={"amount": 1})


def two_gates(first, edges=(), **second):
    document = sequence(gate("first", **first), gate(**second), put("pay", paid="{amount}"), edges=edges)
    play = Tabletop(document, {"amount": 50})
    play.approve("root")
    return play


def test_a_later_gate_cannot_change_what_named_approvers_signed():
    assert sign(two_gates({}), "pat", amount=60).closed_gate
    play = two_gates({"approvers": users("root")}, form=form("amount"))
    with pytest.raises(InvalidRequest, match="signed at gate 'first'"):
        sign(play, "pat", amount=60)
    assert sign(play, "pat", amount=50).closed_gate


def test_a_rejection_that_loops_back_past_a_gate_may_change_what_it_signed():
    config = {"rejection_form": form("amount")}
    play = two_gates({"approvers": users("root")}, [edge("review", "review", "rejected", 1)], **config)
    with pytest.raises(InvalidRequest, match="signed"):
        play.reject(input={"amount": 40})
    play = two_gates({"approvers": users("root")}, [edge("review", "first", "rejected", 1)], **config)
    play.reject(input={"amount": 40})
    assert play.gate("first").values == {"amount": 40}


def test_held_input_cannot_change_what_a_parallel_gate_has_signed_since():
    nodes = [
        gate(**TWO, deadline_seconds=9, on_timeout="auto_approve"),
        gate("beside", approvers=users("lee"), show=["x"]),
    ]
    play = Tabletop(flow(nodes), {"x": 1})
    sign(play, "ann", x=2)
    play.approve("lee", "beside")
    with pytest.raises(InvalidRequest, match="signed at gate 'beside'"):
        sign(play, "bob")
    play.wait(9)
    assert (play.history("review"), play.state["x"]) == (["superseded", "waiting"], 1)


@pytest.mark.parametrize("later", [{"approvers": users("{boss}")}, {"exclude": ["{boss}"]}])
def test_input_cannot_choose_who_decides_a_later_gate_unless_the_form_says_so(later):
    with pytest.raises(InvalidRequest, match="who decides gate 'later'"):
        sign(refund({"boss": "lee"}, reader=gate("later", **later)), "pat", boss="pat")
    assert sign(
        refund({"boss": "lee"}, reader=gate("later", **later), form=form("boss")), "pat", boss="pat"
    ).closed_gate


@pytest.mark.parametrize("loops", [[], [edge("review", "first", "rejected", 1)]])
def test_input_cannot_choose_who_decides_an_earlier_gate_that_a_loop_leads_back_to(loops):
    play = Tabletop(flow([gate("first", exclude=["{payee}"]), gate()], line("first", "review") + loops), {"payee": "a"})
    play.approve()
    if loops:
        with pytest.raises(InvalidRequest, match="who decides gate 'first'"):
            play.reject(input={"payee": "b"})
    else:
        assert sign(play, "pat", payee="b").closed_gate


def test_input_cannot_choose_who_decides_the_gates_own_next_round():
    stages = [{"approvers": FINANCE}, {"approvers": users("{boss}"), "when": "amount > 100"}]
    play = refund(stages=stages, edges=[edge("review", "review", "rejected", 1)])
    with pytest.raises(InvalidRequest, match="who decides gate 'review'"):
        play.reject("ann", "review", input={"boss": "ann"})
    assert sign(play, "ann", boss="ann").closed_gate


def test_a_second_edit_keeps_the_values_of_the_first():
    play = refund(**TWO)
    sign(play, "ann", amount=60)
    sign(play, "bob", account="A")
    assert play.gate().values == {"amount": 60, "account": "A"}


def test_a_rejection_is_no_edit_and_signs_nothing():
    edges = [edge("review", "again", "rejected")]
    play = Tabletop(
        flow([gate(stages=LEGAL_IF_LARGE, rejection_form=form("amount")), gate("again")], edges), {"amount": 5}
    )
    play.reject("ann", input={"amount": "unknown"})
    assert play.approve(input={"amount": 6}).record.closed_gate


def test_another_branch_adds_only_material_keys_to_what_is_signed():
    play = Tabletop(flow([gate(), put("side", x=2), gate("other", show=["x"])]), {"x": 1}).settle()
    assert (play.history("review"), play.gate().values) == (["waiting"], {})


def test_a_gate_opens_anew_when_a_loop_drops_a_record_that_it_shows():
    edges = [edge("first", "second"), edge("second", "first", "rejected", 1)]
    play = Tabletop(flow([gate("first"), gate("second"), gate(show=["approval_first"])], edges))
    play.approve("pat", "first")
    play.reject("pat", "second")
    assert (play.history("review"), play.gate().values) == (["superseded", "superseded", "waiting"], {})


def test_input_cannot_choose_who_decides_when_a_later_gate_loops_back():
    document = sequence(gate(approvers=users("{boss}")), gate("next"), edges=[edge("next", "review", "rejected", 1)])
    with pytest.raises(InvalidRequest, match="who decides gate 'review'"):
        sign(Tabletop(document, {"boss": "ann"}), "ann", boss="dan")
