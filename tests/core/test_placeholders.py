"""The placeholders that begin with `$`, and settings that come from the state."""

import pytest

from orchestrator.definition import document
from orchestrator.definition.explain.run_explanation import explain
from orchestrator.errors import InvalidRequest, InvalidWorkflow
from support.flows import condition, edge, flow, gate, line, node, put, roles, sequence, users
from support.tabletop import START, Tabletop

SAY = put("say", said={field: f"{{$gate.review.{field}}}" for field in ("by", "at", "reason", "outcome")})
QUORUM = gate(
    approvers=roles("finance"),
    min_approvals="{needed}",
    deadline_seconds="{span}",
    on_timeout="auto_reject",
    reminders=[{"after_seconds": "{nudge}", "action": "remind"}],
)
SETTINGS = {"needed": 2, "span": "4h", "nudge": 60}


def test_now_and_requested_by_are_filled():
    document = flow([put("a", now="{$now}", asker="{$requested_by}")])
    assert Tabletop(document, started_by="ann").settle().state == {"now": "2027-01-15T08:00:00Z", "asker": "ann"}
    assert Tabletop(document, started_by="ann", requested_by="bob").settle().state["asker"] == "bob"


class TestWhoDecided:
    def test_by_lists_the_votes_that_counted_in_order(self):
        asked = gate(prompt="Pay {amount}?", approvers=roles("finance"), min_approvals=2)
        play = Tabletop(sequence(asked, SAY), {"amount": 5})
        play.approve("ann")
        play.approve("cat", input={"amount": 4})
        play.wait(90)
        play.approve("bob", reason="Fine")
        said = {"by": ["cat", "bob"], "at": "2027-01-15T08:01:30Z", "reason": "Fine", "outcome": "approved"}
        assert play.settle().state["said"] == said

    def test_redone_work_learns_who_sent_it_back_and_why(self):
        asked = gate(approvers=users("ann", "bob"), mode="all")
        play = Tabletop(sequence(SAY, asked, edges=[edge("review", "say", "rejected", 2)])).settle()
        assert play.state["said"] == {"by": [], "at": None, "reason": None, "outcome": None}
        play.approve("ann")
        play.reject("bob", reason="Too long")
        assert (play.settle().state["said"]["by"], play.state["said"]["reason"]) == (["bob"], "Too long")

    def test_nobody_decided_a_gate_that_a_deadline_passed_or_a_condition_skipped(self):
        silent = Tabletop(sequence(gate(deadline_seconds=1, on_timeout="auto_approve"), SAY))
        silent.wait(1)
        edges = [edge("large", "review", "true"), edge("large", "say", "false"), *line("review", "say")]
        skipped = Tabletop(flow([condition("large", "false"), gate(), SAY], edges))
        assert [play.settle().state["said"]["by"] for play in (silent, skipped)] == [[], []]

    def test_a_later_gate_can_bar_those_who_signed(self):
        second = gate("second", approvers=roles("finance"), exclude=["{$gate.review.by}"])
        play = Tabletop(sequence(gate(approvers=roles("finance")), second))
        play.approve("ann")
        assert play.eligible("second") == ["bob", "cat"]

    @pytest.mark.parametrize(
        ("nodes", "cause"),
        [
            ([SAY, gate()], "no ancestor of 'say'"),
            ([gate("reviews"), SAY], "no gate; did you mean 'reviews'"),
            ([gate(), put("say", x="{$gate.review.who}")], "one of by, at, reason, outcome"),
        ],
    )
    def test_saving_refuses_what_could_never_be_filled(self, nodes, cause):
        with pytest.raises(InvalidWorkflow, match=cause):
            document.check(sequence(*nodes))


class TestSettingsFromTheState:
    def test_min_approvals_a_deadline_and_a_reminder_are_read_from_the_state(self):
        play = Tabletop(flow([QUORUM]), SETTINGS)
        assert play.gate().panel.needed == 2
        assert [(rung.action, rung.at - START) for rung in play.gate().rungs] == [("remind", 60), ("deadline", 14400)]
        explained = explain(play.graph, SETTINGS)
        assert "from 2 different people" in explained and "After 4h" in explained

    @pytest.mark.parametrize(
        "misfit", [*({"needed": n} for n in (0, 1.5, True, None, "two")), *({"span": s} for s in (-1, None, "soon"))]
    )
    def test_a_value_that_does_not_fit_fails_the_step_and_explain_says_so(self, misfit):
        play = Tabletop(flow([QUORUM]), SETTINGS | misfit)
        assert f"'{{{next(iter(misfit))}}}' must give" in play.run.error
        assert "would fail here" in explain(play.graph, SETTINGS | misfit)

    def test_a_stage_that_does_not_apply_needs_no_value(self):
        stages = [{"approvers": users("ann")}, {"approvers": users("bob"), "min_approvals": "{n}", "when": "false"}]
        assert Tabletop(flow([gate(stages=stages)])).run.status == "paused"

    @pytest.mark.parametrize(("edit", "needed"), [({"needed": 1}, 2), ({"needed": 3}, 3), ({"span": 1}, 2)])
    def test_an_edit_cannot_lower_the_approvals_that_its_gate_needs(self, edit, needed):
        play = Tabletop(flow([QUORUM]), SETTINGS)
        play.approve("ann", input=edit)
        assert (play.gate().panel.needed, play.gate().deadline_at) == (needed, START + 14400)

    @pytest.mark.parametrize("key", SETTINGS)
    def test_an_earlier_reviewer_can_change_a_setting_only_through_a_form(self, key):
        with pytest.raises(InvalidRequest, match=f"cannot set '{key}'"):
            Tabletop(sequence(gate("first"), QUORUM), SETTINGS).approve(input={key: 1})
        Tabletop(sequence(gate("first", form={"properties": {key: {}}}), QUORUM), SETTINGS).approve(input={key: 1})


@pytest.mark.parametrize(
    ("config", "value", "wait"),
    [
        ({"seconds": "{value}"}, "30m", 1800),
        ({"until": "{value}"}, "2027-01-15T10:00:00+01:00", 3600),
        ({"until": "{value}T09:00:00Z"}, "2027-01-15", 3600),
        ({"until": "2027-01-16"}, None, 16 * 3600),
        ({"until": "{value}"}, "2020-01-01", 0),
        *[({"until": "{value}"}, value, None) for value in ("2027-01-15T10:00:00", "9999-01-01", 5)],
    ],
)
def test_a_delay_waits_as_long_as_the_state_says_or_fails(config, value, wait):
    play = Tabletop(flow([node("wait", "delay", **config)]), {"value": value})
    assert play.run.status == "failed" if wait is None else play.job("wait").due_at == START + wait


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "seconds: is required"),
        ({"seconds": 1, "until": "2027-01-01"}, "keep one"),
        ({"until": "tomorrow"}, "have a zone"),
        ({"seconds": "{hours}h"}, "not a duration"),
        ({"seconds": "{$secret.A}"}, "cannot be used here"),
    ],
)
def test_saving_refuses_a_delay_that_cannot_work(config, cause):
    with pytest.raises(InvalidWorkflow, match=cause) as refusal:
        document.check(flow([node("wait", "delay", **config)]))
    assert len(refusal.value.details) == 1
