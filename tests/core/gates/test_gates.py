"""Plain gates: what a decision does, its input, and its record."""

import pytest

from orchestrator.core.gates.records import DecisionRecord
from orchestrator.errors import InvalidRequest
from support.flows import edge, flow, gate, put, roles, sequence
from support.tabletop import START, Tabletop

NOTE = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}


def test_a_gate_waits_with_its_prompt_and_holds_its_successors():
    play = Tabletop(sequence(gate(prompt="Pay {amount} in {$run_id}?"), put("pay")), {"amount": 5})
    assert [(step.status, step.input) for step in play.all_steps()] == [("waiting", {"prompt": "Pay 5 in run?"})]
    assert (play.happened("gate_opened")[0].data, play.notices) == ({"prompt": "Pay 5 in run?"}, ["gate_opened"])


def test_a_gate_that_cannot_open_fails_without_step_events():
    play = Tabletop(flow([gate(prompt="{nope}")]))
    assert (play.history("review"), play.run.error_code) == (["failed"], "step_failed")
    assert [event.kind for event in play.events] == ["run_started", "run_failed"]


def test_an_approval_writes_its_record_and_input():
    play = Tabletop(sequence(gate(), put("pay", paid="{amount}")), {"amount": 5})
    decided = play.approve(input={"note": "ok"}, reason="fine", evidence_ids=["e"], response_hash="h", source="chat")
    record = {"approved": True, "input": {"note": "ok"}}
    assert play.state == {"amount": 5, "note": "ok", "approval_review": record}
    assert (play.steps[1].status, play.steps[1].output, play.steps[1].error) == ("success", record, None)
    carried = {"input": {"note": "ok"}, "reason": "fine", "evidence_ids": ["e"], "response_hash": "h", "source": "chat"}
    voted, resolved = play.happened("gate_voted", "gate_resolved")
    assert voted.data == {"approved": True, "operation": "approve", "outcome": "approved", "stage": 0, **carried}
    assert (resolved.actor, resolved.data) == ("pat", {"approved": True, "outcome": "approved"})
    who = {"person": "pat", "credential": "key-pat", "request": decided.record.request, "by_human": True}
    what = {"outcome": "approved", "closed_gate": True, "signed": {"amount": 5}}
    assert play.decisions == {
        4: DecisionRecord(4, 1, "review", START, "approve", "passed", "pat", **who, **what, **carried)
    }
    assert not decided.idempotent


def test_evidence_is_derived_where_none_is_given():
    record = Tabletop(flow([gate()])).approve().record
    assert (record.evidence_ids, len(record.response_hash)) == ([f"ev_{record.response_hash}"], 32)


def test_a_rejection_with_no_edge_fails_the_run_and_writes_nothing():
    play = Tabletop(sequence(gate(), put("pay")))
    record = play.reject(input={"why": "no"}).record
    assert (play.run.error, play.run.error_code) == ("Rejected at human gate 'review'", "rejected")
    assert (play.state, play.history("pay"), play.history("review")) == ({}, [], ["failed"])
    assert (record.status, record.closed_gate) == ("rejected", True)
    assert [event.data["approved"] for event in play.happened("gate_voted", "gate_resolved")] == [False, False]


@pytest.mark.parametrize(
    ("operation", "outcome", "recorded", "runs"),
    [
        ("approve", None, "fast", {"always", "fast"}),
        ("approve", "slow", "slow", {"always", "slow"}),
        ("reject", None, "later", {"later"}),
        ("reject", "never", "never", {"never"}),
    ],
)
def test_outcomes_choose_edges(operation, outcome, recorded, runs):
    outcomes = ["fast", "slow", "later", "never"]
    nodes = [gate(allowed_outcomes=outcomes[:2], rejection_outcomes=outcomes[2:]), *map(put, ["always", *outcomes])]
    play = Tabletop(flow(nodes, [edge("review", "always"), *(edge("review", each, each) for each in outcomes)]))
    play.decide(operation, "pat", outcome=outcome)
    assert {job.node_id for job in play.work.values()} == runs
    assert play.state["approval_review"] == {"approved": operation == "approve", "input": {}, "outcome": recorded}
    assert play.steps[1].outcome == recorded


@pytest.mark.parametrize(
    ("config", "operation", "fields"),
    [
        ({}, "approve", {"outcome": "rejected"}),
        ({}, "reject", {"outcome": "approved"}),
        ({}, "reject", {"outcome": "timed_out"}),
        ({}, "approve", {"result": "passed"}),
        ({}, "approve", {"input": {"approval_review": {}}}),
        ({}, "reject", {"input": {"approval_review": {}}}),
        ({"form": NOTE}, "approve", {}),
        ({"form": NOTE}, "approve", {"input": {"note": 1}}),
        ({"form": NOTE}, "approve", {"input": {"note": "ok", "more": 1}}),
        ({"form": NOTE}, "reject", {"input": {"note": "no"}}),
        ({"form": NOTE}, "waive", {}),
        ({"rejection_form": NOTE}, "reject", {}),
        ({"rejection_form": NOTE}, "reject", {"input": {"note": "no", "more": 1}}),
    ],
)
def test_input_that_a_gate_does_not_allow_is_refused(config, operation, fields):
    with pytest.raises(InvalidRequest):
        Tabletop(flow([gate(**config)])).decide(operation, "root", **fields)


@pytest.mark.parametrize(
    ("config", "operation", "input"),
    [
        ({"form": NOTE}, "approve", {"note": "ok"}),
        ({"form": NOTE}, "reject", {}),
        ({"rejection_form": NOTE}, "reject", {"note": "no"}),
        ({"rejection_form": NOTE}, "approve", {"anything": 1}),
    ],
)
def test_input_that_a_gate_allows_is_accepted(config, operation, input):
    assert Tabletop(flow([gate(**config)])).decide(operation, "pat", input=input).record.closed_gate


def test_the_inputs_of_several_votes_are_merged_in_order_with_the_last():
    play = Tabletop(flow([gate(approvers=roles("finance"), min_approvals=2)]))
    first = play.approve("ann", input={"a": 1, "note": "ann"}).record
    assert (play.state, first.status, first.closed_gate) == ({}, "pending", False)
    play.approve("bob", input={"note": "bob"})
    assert play.state["approval_review"]["input"] == {"a": 1, "note": "bob"}
    assert not any(record.lapsed for record in play.decisions.values())


def test_a_comment_decides_nothing():
    play = Tabletop(flow([gate()]))
    play.comment("pat", "Why?")
    assert (play.events[-1].actor, play.events[-1].data) == ("pat", {"text": "Why?"})
    assert (play.notices[-1], play.voters(), play.run.status) == ("gate_commented", [], "paused")


def test_an_approval_whose_loop_is_exhausted_fails_its_step():
    play = Tabletop(flow([gate()], [edge("review", "review", "approved", 1)]))
    play.approve()
    play.approve()
    assert (play.history("review"), play.run.error_code) == (["success", "failed"], "loop_exhausted")
    assert "max_loops" in play.steps[2].error
