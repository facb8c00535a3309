"""Reminders, escalations and deadlines."""

import pytest

from orchestrator.core.gates import ladder
from orchestrator.errors import GateClosed, NotEligible
from support.flows import condition, edge, flow, gate, node, put, roles, sequence, users
from support.tabletop import START, Tabletop

FINANCE, LEAD, DAN = roles("finance"), roles("lead"), users("dan")
RUNGS = ("gate_reminded", "gate_escalated", "gate_timed_out")
LADDER = [{"after_seconds": 60, "action": "escalate"}, {"after_seconds": 30, "action": "remind"}]


def timed(**config):
    return Tabletop(sequence(gate(**config), put("pay", paid="{amount}")), {"amount": 5})


def fired(play):
    return [event.kind.removeprefix("gate_") for event in play.happened(*RUNGS)]


def test_each_rung_fires_at_its_time():
    play = timed(
        approvers=LEAD, fallback_approvers=DAN, reminders=LADDER, deadline_seconds=90, on_timeout="auto_reject"
    )
    play.wait(29)
    assert fired(play) == []
    play.wait(1)
    assert (fired(play), play.run.gates_due_at) == (["reminded"], START + 60)
    with pytest.raises(NotEligible):
        play.approve("dan")
    play.wait(30)
    assert (play.eligible(), play.gate().panel.needed) == (["dan", "lee"], 1)
    play.wait(30)
    assert (play.run.error, play.run.error_code) == ("Timed out at human gate 'review'", "timed_out")
    assert [event.data for event in play.happened(*RUNGS)] == [{"stage": 0}] * 2 + [
        {"stage": 0, "action": "auto_reject"}
    ]
    assert {event.actor for event in play.happened(*RUNGS, "gate_resolved")} == {"system:timeout"}
    assert [(r.operation, r.status, r.closed_gate) for r in play.decisions.values()] == [("timeout", "rejected", True)]
    assert play.happened("gate_voted") == []


def test_after_an_outage_rungs_fire_once_in_time_order_across_gates():
    other = gate("other", reminders=[{"after_seconds": 45, "action": "remind"}])
    play = Tabletop(flow([gate(reminders=LADDER, deadline_seconds=60), other]))
    play.wait(9999)
    play.wait(9999)
    assert fired(play) == ["reminded", "reminded", "escalated", "timed_out", "escalated"]
    assert [event.node_id for event in play.happened(*RUNGS)][:3] == ["review", "other", "review"]
    assert (play.run.gates_due_at, [r.status for r in play.decisions.values()]) == (None, ["escalated"])


def test_no_timer_fires_after_one_has_ended_the_run():
    nodes = [
        node("nap", "delay", seconds=20),
        gate("other", reminders=LADDER),
        gate(deadline_seconds=9, on_timeout="auto_reject"),
    ]
    play = Tabletop(flow(nodes))
    play.wait(99)
    assert (fired(play), play.history("nap")) == (["timed_out"], ["cancelled"])


def test_a_late_answer_finds_the_deadline_applied():
    play = timed(deadline_seconds=10, on_timeout="auto_reject")
    activation = play.activation()
    play.now += 10
    with pytest.raises(GateClosed, match="closed by system:timeout"):
        play.approve(activation_id=activation)


def test_a_late_answer_does_not_decide_the_gate_that_the_deadline_opened():
    play = Tabletop(sequence(gate(deadline_seconds=10, on_timeout="auto_approve"), gate("next")))
    play.now += 10
    with pytest.raises(GateClosed, match="moved on"):
        play.approve()


@pytest.mark.parametrize(("outcomes", "taken"), [(["rejected", "timed_out"], "timed_out"), (["rejected"], "rejected")])
def test_auto_reject_takes_the_edges_for_a_timeout_or_else_for_a_rejection(outcomes, taken):
    nodes = [gate(deadline_seconds=1, on_timeout="auto_reject"), *map(put, outcomes)]
    play = Tabletop(flow(nodes, [edge("review", each, each) for each in outcomes]))
    play.wait(1)
    assert [job.node_id for job in play.work.values()] == [taken]


@pytest.mark.parametrize("outcome", [None, "slow"])
def test_the_gates_auto_approve_passes_every_stage_with_the_outcome_chosen_so_far(outcome):
    stages = [{"approvers": FINANCE, "mode": "all", "on_timeout": "auto_reject"}, {"approvers": LEAD}]
    play = timed(stages=stages, deadline_seconds=9, on_timeout="auto_approve", allowed_outcomes=["fast", "slow"])
    if outcome:
        play.approve("ann", outcome=outcome)
    play.wait(9)
    assert play.state["approval_review"]["outcome"] == (outcome or "fast")
    record = play.decisions[max(play.decisions)]
    assert (record.status, record.closed_gate, record.signed) == ("passed", True, {"amount": 5})


def test_an_outage_does_not_run_through_several_stages():
    play = timed(
        stages=[{"approvers": each, "deadline_seconds": 10} for each in (LEAD, FINANCE)], on_timeout="auto_approve"
    )
    play.wait(9999)
    assert (play.gate().stage, play.gate().due_at) == (1, play.now + 10)
    play.wait(10)
    assert [(r.stage, r.status) for r in play.decisions.values()] == [(0, "pending"), (1, "passed")]


def test_a_stages_rungs_and_escalation_end_with_it():
    first = {
        "approvers": LEAD,
        "reminders": LADDER,
        "deadline_seconds": 70,
        "on_timeout": "auto_reject",
        "fallback_approvers": users("eve"),
    }
    play = timed(stages=[first, {"approvers": users("ann")}], fallback_approvers=DAN, deadline_seconds=100)
    play.wait(60)
    assert play.eligible() == ["eve", "lee"]
    play.approve("eve")
    play.wait(39)
    assert (fired(play), play.eligible()) == (["reminded", "escalated"], ["ann"])
    play.wait(1)
    assert play.eligible() == ["ann", "dan"]


def test_a_stages_own_on_timeout_comes_first():
    play = timed(
        stages=[{"approvers": LEAD, "deadline_seconds": 1, "on_timeout": "auto_reject"}], on_timeout="auto_approve"
    )
    play.wait(1)
    assert play.run.error_code == "timed_out"


def test_auto_approve_does_not_pass_a_gate_that_a_user_has_rejected():
    play = timed(deadline_seconds=9, on_timeout="auto_approve")
    play.reject()
    play.resume()
    play.wait(9)
    assert (fired(play), play.run.status) == (["timed_out", "escalated"], "paused")


def test_auto_approve_does_not_pass_an_edit_even_after_the_gate_opens_anew_again():
    review = gate(approvers=FINANCE, mode="all", show=["x", "y"], deadline_seconds=9, on_timeout="auto_approve")
    play = Tabletop(flow([review, put("side", y=2)]), {"x": 1, "y": 1})
    play.approve("ann", "review", input={"x": 2})
    play.settle().wait(9)
    assert (fired(play), play.run.status) == (["timed_out", "escalated"], "paused")


def test_an_edit_keeps_the_gates_deadline_and_starts_its_other_clocks_again():
    stages = [{"approvers": FINANCE, "mode": "all", "deadline_seconds": 50}]
    play = timed(stages=stages, reminders=LADDER, deadline_seconds=100)
    play.wait(20)
    play.approve("ann", input={"amount": 6})
    rungs = [(rung.at - START, rung.action) for rung in play.gate().rungs]
    assert rungs == [(50, "remind"), (70, "deadline"), (80, "escalate"), (100, "deadline")]


@pytest.mark.parametrize("of_the_gate", [True, False])
def test_only_the_escalation_of_the_gates_own_deadline_outlasts_an_edit(of_the_gate):
    stage, deadline = {"approvers": FINANCE, "mode": "all"}, {"deadline_seconds": 9}
    play = timed(fallback_approvers=DAN, **(stage | deadline if of_the_gate else {"stages": [stage | deadline]}))
    play.wait(9)
    play.approve("ann", input={"amount": 6})
    assert (("dan" in play.eligible()), play.gate().panel.needed) == (of_the_gate, 3)


def test_clocks_count_business_hours():
    calendar = {"time_zone": "UTC", "days": ["mon", "tue", "wed", "thu", "fri"], "hours": "09:00-17:00"}
    play = Tabletop(
        flow([gate(reminders=[{"after_seconds": "1h", "action": "remind"}], deadline_seconds="9h")], calendar=calendar)
    )
    assert [(rung.at - START) / 3600 for rung in play.gate().rungs] == [2, 74]  # 10:00 on Friday and on Monday.


def test_one_pass_fires_a_gates_due_rungs_in_order_until_it_closes():
    reminders = [{"after_seconds": seconds, "action": "remind"} for seconds in (1, 2, 3)]
    for now, count in ((2, 2), (9, 3)):
        play = timed(reminders=reminders, deadline_seconds=2.5, on_timeout="auto_reject")
        play.now += now
        assert play.apply(ladder.fire_due) == len(fired(play)) == count


def test_what_one_timer_sets_off_happens_before_the_next_fires():
    nodes = [
        node("nap", "delay", seconds=1),
        condition("broken", "nope"),
        gate(deadline_seconds=2, on_timeout="auto_approve"),
    ]
    play = Tabletop(flow(nodes, [edge("nap", "broken")]))
    play.wait(9)
    assert play.history("review") == ["cancelled"]


def test_held_input_that_cannot_be_released_does_not_stop_a_deadline_from_rejecting():
    review = gate(approvers=FINANCE, mode="all", deadline_seconds=9, on_timeout="auto_reject")
    play = Tabletop(flow([review, gate("beside", approvers=LEAD, show=["x"])]), {"x": 1})
    play.approve("ann", "review", input={"x": 2})
    play.approve("lee", "beside")
    play.wait(9)
    assert play.run.error_code == "timed_out"
