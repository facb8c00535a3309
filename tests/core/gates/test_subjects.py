"""Subjects, external gates and waivers."""

import pytest

from orchestrator.errors import (
    Conflict,
    GateClosed,
    InvalidRequest,
    NotEligible,
    SubjectMismatch,
    SubjectUnresolved,
    WrongGateType,
)
from orchestrator_client import limits
from support.flows import edge, external, flow, gate, put, roles, sequence
from support.tabletop import People, Tabletop

FINANCE = roles("finance")
HEAD = {"type": "commit", "sha": {"from_node_output": {"node_id": "publish", "output_id": "sha"}}}
FROM_STATE = {"type": "commit", "sha": {"from_state": "sha"}}


def about(sha, **more):
    return {"subject": {"type": "commit", "sha": sha, **more}, "reason": "read it"}


def published(sha, edges=(), **config):
    play = Tabletop(sequence(put("publish"), gate(subject_binding=HEAD, **config), edges=edges))
    play.finish("publish", {"sha": sha})
    return play


def report(play, result, poll_id="1", **fields):
    return play.decide("report", "ci", node_id="ci", result=result, poll_id=poll_id, **fields)


@pytest.mark.parametrize("operation", ["approve", "reject", "waive"])
@pytest.mark.parametrize("fields", [about("b"), about("a", more=1), about("a", type="tag"), {"reason": "read it"}])
def test_a_decision_must_match_the_pinned_subject_in_every_field(operation, fields):
    with pytest.raises(SubjectMismatch):
        published("a").decide(operation, "root", **fields)


def test_a_subject_needs_a_reason_and_a_human():
    play = published("a")
    with pytest.raises(InvalidRequest, match="reason"):
        play.approve(**about("a") | {"reason": " "})
    play.people.add("bot", "approver", kind="agent")
    with pytest.raises(NotEligible):
        play.approve("bot", **about("a"))


def test_the_record_holds_the_subject_as_it_was_pinned():
    play = published(1)
    play.approve(**about(1.0))
    assert repr(play.state["approval_review"]["subject"]) == "{'type': 'commit', 'sha': 1}"
    assert play.happened("gate_opened")[0].data["subject"] == about(1)["subject"]


def test_a_gate_without_a_subject_takes_none():
    with pytest.raises(SubjectMismatch):
        Tabletop(flow([gate()])).approve(**about("a"))


def test_the_first_vote_supplies_a_subject_that_is_not_bound_and_an_edit_keeps_it():
    play = Tabletop(flow([gate(subject_type="commit", approvers=FINANCE, mode="all", show=["x"])]), {"x": 1})
    for fields in (about("a", type="tag"), {"reason": "read it"}):
        with pytest.raises(SubjectMismatch):
            play.approve("ann", **fields)
    for name, input in (("ann", {}), ("bob", {"x": 2})):
        play.approve(name, input=input, **about("a"))
        with pytest.raises(SubjectMismatch):
            play.approve("cat", **about("b"))
    assert play.voters() == ["bob"]


@pytest.mark.parametrize("operation", ["approve", "reject", "waive"])
def test_an_unresolved_subject_can_only_time_out(operation):
    play = published(None, human_only=False, deadline_seconds=9, on_timeout="auto_approve")
    with pytest.raises(SubjectUnresolved, match="sha"):
        play.decide(operation, "root", **about(None))
    play.wait(9)
    assert (play.run.status, play.gate().subject, play.gate().escalated) == ("paused", None, True)


def test_an_unresolved_subject_does_not_approve_itself():
    assert published(None, human_only=False, stages=[{"approvers": FINANCE, "when": "false"}]).run.status == "failed"


def test_a_loop_pins_the_subject_again_from_the_new_output():
    play = published("a", [edge("review", "publish", "rejected", 1)])
    play.reject(**about("a"))
    play.finish("publish", {"sha": "b"})
    with pytest.raises(SubjectMismatch):
        play.approve(**about("a"))
    assert play.approve(**about("b")).record.subject["sha"] == "b"


def test_a_subject_may_be_bound_to_an_earlier_gates_output():
    binding = {"type": "form", "input": {"from_node_output": {"node_id": "first", "output_id": "input"}}}
    play = Tabletop(sequence(gate("first"), gate(subject_binding=binding)))
    play.approve(input={"x": 1})
    assert play.gate().subject == {"type": "form", "input": {"x": 1}}


@pytest.mark.parametrize("operation", ["approve", "waive"])
def test_an_edit_that_changes_the_subject_does_not_count_as_a_vote(operation):
    play = Tabletop(flow([gate(subject_binding=FROM_STATE)]), {"sha": "a"})
    with pytest.raises(InvalidRequest, match="no sha"):
        play.decide(operation, "root", input={"sha": None}, **about("a"))
    assert play.decide(operation, "root", input={"sha": "b"}, **about("a")).record.lapsed
    assert (play.gate().subject["sha"], play.voters()) == ("b", [])


@pytest.mark.parametrize(
    ("result", "routed", "step", "run"),
    [
        ("passed", False, "success", "success"),
        ("pending", False, "waiting", "paused"),
        ("failed", False, "failed", "failed"),
        ("failed", True, "failed", "pending"),
        ("action_required", False, "waiting", "paused"),
        ("changes_requested", False, "waiting", "paused"),
        ("changes_requested", True, "failed", "pending"),
    ],
)
def test_what_a_machines_result_does(result, routed, step, run):
    play = Tabletop(flow([external(), put("mend")], [edge("ci", "mend", result)]) if routed else flow([external()]))
    record = report(play, result).record
    assert (play.history("ci"), play.run.status) == ([step], run)
    assert (record.status, record.closed_gate) == (result, step != "waiting")
    assert play.happened("gate_voted")[0].data["approved"] == (result == "passed")


def test_a_report_cannot_decide_a_human_gate_nor_a_vote_an_external_one():
    play = Tabletop(flow([external(), gate()]))
    for operation, fields in (("approve", {}), ("reject", {}), ("report", {"node_id": "review", "result": "passed"})):
        with pytest.raises(WrongGateType):
            play.decide(operation, "root", **{"node_id": "ci"} | fields)
    for fields in ({"result": None}, {"result": "passed", "input": {"x": 1}}):
        with pytest.raises(InvalidRequest):
            report(play, **fields)
    assert play.decide("waive", "root", node_id="ci").record.status == "waived"


def test_a_report_that_leaves_the_gate_open_still_supplies_its_subject():
    play = Tabletop(flow([external(subject_type="commit")]))
    report(play, "pending", subject=about("a")["subject"])
    with pytest.raises(SubjectMismatch):
        report(play, "passed", "2", subject=about("b")["subject"])


def test_a_repeated_poll_is_idempotent_unless_its_response_differs():
    play = Tabletop(flow([external()]))
    here = {"activation_id": play.activation("ci")}
    for poll_id, result in (("1", "pending"), ("2", "passed")):
        assert not report(play, result, poll_id, response_hash="h", **here).idempotent
        assert report(play, result, poll_id, response_hash="h", **here).idempotent
        with pytest.raises(Conflict):
            report(play, result, poll_id, response_hash="other", **here)
    with pytest.raises(GateClosed):
        report(play, "passed", "3", response_hash="h", **here)
    assert report(play, "passed", "3", anybody_may_repeat=True, **here).idempotent


def test_an_external_gate_times_out():
    play = Tabletop(flow([external(deadline_seconds=9, subject_binding=FROM_STATE)]), {"sha": "a"})
    play.wait(9)
    assert play.run.error == "Timed out at external gate 'ci'"
    assert [record.subject for record in play.decisions.values()] == [about("a")["subject"]]


def test_a_waiver_passes_every_stage_and_its_edit_lapses_the_votes():
    play = Tabletop(flow([gate(stages=[{"approvers": FINANCE}] * 3, allow_waive=True, show=["x"])]), {"x": 1})
    play.approve("ann")
    play.decide("waive", "root", input={"x": 2})
    assert (play.run.status, play.state["x"], play.happened("gate_voted")[1].data["approved"]) == ("success", 2, True)
    assert [(record.status, record.lapsed) for record in play.decisions.values()] == [
        ("pending", True),
        ("waived", False),
    ]


def test_a_waiver_whose_edit_excludes_its_author_passes_nothing():
    play = Tabletop(flow([gate(exclude=["{payee}"])]), {"payee": "ann"})
    play.decide("waive", "root", input={"payee": "root"})
    assert play.history("review") == ["superseded", "waiting"]


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ({"approvers": FINANCE}, "root"),
        ({"allow_waive": False}, "root"),
        ({}, "pat"),
        ({"exclude": ["root"]}, "root"),
        ({"human_only": True}, "bot"),
        ({"approvers": FINANCE, "allow_waive": True}, "stranger"),
    ],
)
def test_who_cannot_waive(config, name):
    assert Tabletop(flow([gate()])).decide("waive", "stranger").record.closed_gate
    with pytest.raises(NotEligible):
        Tabletop(flow([gate(**config)]), people=People().add("bot", "admin", kind="agent")).decide("waive", name)


def test_a_waiver_passes_every_stage_whatever_earlier_votes_chose():
    play = Tabletop(flow([gate(stages=[{"approvers": FINANCE}] * 3, allow_waive=True, allowed_outcomes=["a", "b"])]))
    play.approve("ann", outcome="b")
    play.decide("waive", "root")
    assert (play.run.status, play.state["approval_review"]["outcome"]) == ("success", "a")


def test_a_decision_with_a_subject_and_no_reason_is_refused():
    with pytest.raises(InvalidRequest, match="reason"):
        published("a").approve(subject=about("a")["subject"])


def test_a_supplied_subject_counts_towards_the_states_limit(monkeypatch):
    monkeypatch.setattr(limits, "STATE_BYTES", 1000)
    with pytest.raises(InvalidRequest, match="limit"):
        Tabletop(flow([gate(subject_type="commit")])).approve(**about("a" * 1000))


def test_reports_without_a_poll_id_do_not_repeat_each_other():
    play = Tabletop(flow([external()]))
    report(play, "pending", None)
    assert report(play, "passed", None).record.closed_gate


def test_a_machine_reports_on_a_subject_though_it_is_no_approver():
    play = Tabletop(flow([external(subject_type="commit")]), people=People().add("ci", "adapter", kind="service"))
    assert report(play, "passed", gate_id="ci", subject=about("a")["subject"]).record.closed_gate
