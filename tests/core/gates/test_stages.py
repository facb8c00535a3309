"""Who may decide, in which order, and how many must."""

import pytest

from orchestrator.core.gates.signers import eligibility
from orchestrator.errors import Conflict, GateClosed, NotEligible
from support.flows import flow, gate, roles, users
from support.tabletop import People, Tabletop

FINANCE = roles("finance")


def asking(input=None, people=None, run=None, **config):
    return Tabletop(flow([gate(**config)]), input, people=people, **(run or {}))


def asked(play):
    return eligibility.asked_tags(play.gate(), play.graph.policies["review"])


@pytest.mark.parametrize(
    ("config", "needed"),
    [
        ({}, 1),
        ({"mode": "majority"}, 3),
        ({"mode": "majority", "exclude": ["ann"]}, 2),
        ({"mode": "all"}, 4),
        ({"mode": "all", "fallback_approvers": users("dan")}, 4),
        ({"mode": "all", "min_approvals": 2}, 2),
        ({"fallback_approvers": users("dan")}, 1),
        ({"mode": "all", "exclude": ["ann", "bob", "cat", "lee"]}, 1),
    ],
)
def test_how_many_approvals_a_stage_needs(config, needed):
    play = asking(approvers=FINANCE + users("ann", "lee"), **config)
    assert (play.gate().panel.needed, play.gate().escalated) == (needed, False)


def test_the_number_is_fixed_when_the_stage_begins_but_roles_are_read_at_each_vote():
    play = asking(approvers=FINANCE, mode="all")
    play.people.change("cat", roles=())
    play.approve("ann")
    play.approve("bob")
    with pytest.raises(NotEligible, match="Nobody can sign it now"):
        play.approve("cat")
    play.people.add("new", "finance")
    play.approve("new")
    assert play.run.status == "success"


@pytest.mark.parametrize("operation", ["approve", "reject"])
@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("root", "not an approver"),
        ("gone", "is disabled"),
        ("bot", "only a human"),
        ("watcher", "only a viewer"),
        ("stranger", "no user's name"),
    ],
)
def test_a_user_who_is_not_eligible_is_refused_and_not_counted(operation, name, why):
    people = People().add("gone", disabled=True).add("bot", kind="agent").add("watcher", "viewer")
    play = asking(people=people, approvers=users("ann", "gone", "bot", "watcher"), mode="all", human_only=True)
    with pytest.raises(NotEligible, match=f"{why}.* can be signed by ann .it asks: user ann, "):
        play.decide(operation, name)
    assert play.gate().panel.needed == 1


def test_a_refusal_names_at_most_eight_users():
    people = People()
    for number in range(10):
        people.add(f"u{number}", "crowd")
    with pytest.raises(NotEligible, match=r"u6, u7 and 2 more \(it asks: role crowd\)"):
        asking(people=people, approvers=roles("crowd")).approve("ann")


def test_a_gate_with_no_approvers_takes_any_user_with_approve_gates():
    play = asking(people=People().add("bot", "approver", kind="agent"))
    with pytest.raises(NotEligible):
        play.approve("ann")
    assert (play.eligible(), asked(play)) == (["bot", "pat", "root"], set())


@pytest.mark.parametrize("config", [{"exclude": ["ann"]}, {"min_approvals": 2}, {"allow_self_approval": False}])
def test_a_relayed_name_that_is_no_user_decides_only_a_gate_with_no_rules_on_signers(config):
    assert asking().approve("stranger").record.closed_gate
    with pytest.raises(NotEligible):
        asking(run={"started_by": "ann"}, **config).approve("stranger")


def test_an_agent_cannot_relay_to_a_gate_for_humans():
    people = People().add("bot", "bridge", kind="agent").add("chat", "bridge", kind="service")
    assert asking(people=people).approve(relay="bot").record.closed_gate
    play = asking(people=people, human_only=True)
    with pytest.raises(NotEligible, match="agent cannot relay"):
        play.approve(relay="bot")
    play.approve(relay="chat")
    assert play.happened("gate_voted")[0].data["relayed_by"] == "chat"


def test_approvers_are_templates_that_give_any_of_a_users_names():
    people = People().add("max", email="max@example.com", aliases=("U1@slack",))
    play = asking(
        {"who": ["MAX@example.com", "u1@slack"], "team": "lead"},
        people,
        approvers=users("{who}") + roles("{team}"),
        mode="all",
    )
    assert (play.eligible(), play.gate().panel.needed) == (["lee", "max"], 2)


@pytest.mark.parametrize("who", [None, 7, ["ann", 7], "x" * 201])
def test_a_template_that_gives_no_name_fails_the_gate(who):
    assert "must give a name" in asking({"who": who}, approvers=users("{who}")).run.error


def test_a_barred_requester_may_reject_but_not_approve():
    people = People().add("bob", "finance", email="bob@example.com")
    run = {"started_by": "ann", "requested_by": "Bob@example.com"}
    assert asking(None, people, run, approvers=FINANCE).eligible() == ["ann", "bob", "cat"]
    play = asking(None, people, run, approvers=FINANCE, allow_self_approval=False)
    people.change("bob", email=None)
    for name in ("ann", "bob"):
        with pytest.raises(NotEligible, match="asked for this run"):
            play.approve(name)
    assert play.reject("ann").record.closed_gate


def test_no_self_approval_needs_to_know_who_asked():
    assert "requested_by" in asking(allow_self_approval=False).run.error


def test_stages_are_signed_in_order_and_those_that_do_not_apply_are_skipped():
    stages = [
        {"approvers": roles("lead")},
        {"approvers": users("{lawyer}"), "when": "abroad"},
        {"approvers": FINANCE, "fallback_approvers": users("dan")},
        {"approvers": users("eve")},
    ]
    play = asking({"abroad": False}, stages=stages)
    assert asked(play) == {"role:lead", "role:finance", "user:dan", "user:eve"}
    with pytest.raises(NotEligible):
        play.approve("ann")
    with pytest.raises(GateClosed):
        play.approve("ann", stage=2)
    play.approve("lee")
    assert (play.gate().stage, play.notices) == (2, ["gate_opened", "stage_opened"])
    with pytest.raises(NotEligible):
        play.reject("lee")
    assert [play.approve(name).record.stage for name in ("ann", "eve")] == [2, 3]
    assert play.run.status == "success"


def test_a_gate_with_no_stage_that_applies_approves_itself():
    play = asking({"amount": 5}, stages=[{"approvers": FINANCE, "when": "amount > 9"}])
    [record] = play.decisions.values()
    assert (record.actor, record.status, record.outcome) == ("system:policy", "passed", "approved")
    assert (record.signed, record.closed_gate, record.seq) == ({"amount": 5}, True, 2)
    assert [event.kind for event in play.events] == ["run_started", "gate_resolved", "run_succeeded"]
    assert play.run.open_gates == 0


def test_a_when_that_cannot_be_judged_fails_the_gate():
    assert "stage legal" in asking(stages=[{"name": "legal", "approvers": FINANCE, "when": "nope"}]).run.error


def test_the_same_user_signs_a_later_stage_by_naming_it():
    play = asking(stages=[{"approvers": FINANCE}] * 2)
    play.approve("ann")
    assert play.approve("ann").idempotent
    with pytest.raises(Conflict, match="name that stage"):
        play.approve("ann", input={"x": 1})
    assert play.approve("ann", stage=1).record.closed_gate


def test_distinct_approvers_sign_one_stage_and_are_not_counted_at_the_next():
    play = asking(stages=[{"approvers": FINANCE}, {"approvers": FINANCE, "mode": "all"}], distinct_approvers=True)
    play.approve("ann")
    with pytest.raises(NotEligible, match="counts once"):
        play.approve("ann", stage=1)
    assert (play.eligible(), play.gate().panel.needed) == (["bob", "cat"], 2)


@pytest.mark.parametrize(("needed", "eligible"), [(1, ["lee"]), (2, ["dan", "lee"])])
def test_a_stage_with_too_few_users_escalates_at_once(needed, eligible):
    play = asking(approvers=roles("lead"), min_approvals=needed, fallback_approvers=users("dan"))
    assert play.eligible() == eligible
    assert [event.actor for event in play.happened("gate_escalated")] == ["system:policy"] * (needed - 1)


def test_votes_agree_on_the_outcome_and_a_signer_may_still_reject():
    play = asking(approvers=FINANCE, mode="all", allowed_outcomes=["fast", "slow"])
    play.approve("ann", outcome="slow")
    with pytest.raises(Conflict, match="'slow'"):
        play.approve("bob")
    play.approve("bob", outcome="slow")
    play.reject("ann")
    assert play.run.error_code == "rejected"


def test_a_stage_that_names_nobody_on_this_run_escalates_or_says_so():
    assert asking({"who": []}, approvers=users("{who}"), fallback_approvers=users("dan")).eligible() == ["dan"]
    with pytest.raises(NotEligible, match="it asks: nobody"):
        asking({"who": []}, approvers=users("{who}")).approve("ann")
