"""Families combined with answers, edits, replacement, delegation, schedules and erasing."""

import pytest

from orchestrator.core.lifecycle import Repair
from orchestrator.engine.commands import erasing, runs
from orchestrator.engine.identity import delegations
from orchestrator.engine.queries.runs import answers
from orchestrator.errors import AmbiguousGate, Conflict, InvalidRequest, NotEligible, NotFound
from support.families import call, child, children, cleaned_by, each, inline
from support.flows import edge, flow, gate, node, put, roles, sequence, tool

REVIEW = inline(gate(prompt="Pay {amount}?"))


def answer(bench, run_id, by=None):
    return answers.answer(bench.engine, by or bench.admin, run_id)


class TestTheAnswer:
    def test_names_those_who_approved_in_descendants_in_order(self, bench):
        ann, bob = bench.user("ann", "approver"), bench.user("bob", "approver")
        run = bench.start(sequence(call(inline(call(inline(gate())))), gate("last")))
        bench.decide(child(bench, child(bench, run)), by=ann)
        bench.advance(1)
        bench.decide(run, by=bob, reason="Fine")
        assert (answer(bench, run).decided_by, answer(bench, run).reason) == (["ann", "bob"], "Fine")

    def test_names_who_rejected_an_item_and_why(self, bench):
        ann = bench.user("ann", "approver")
        run = bench.start(sequence(each(inline(gate()))), {"things": [1, 2]})
        first, second = children(bench, run)
        bench.decide(first)
        bench.decide(second, "reject", by=ann, reason="Too much")
        assert answer(bench, run).in_words() == "was rejected by ann: Too much"

    def test_leaves_out_the_votes_of_a_round_that_a_loop_cleared(self, bench):
        ann = bench.user("ann", "approver")
        run = bench.start(sequence(call(inline(gate())), gate("last"), edges=[edge("last", "call", "rejected", 1)]))
        bench.decide(child(bench, run), by=ann)
        bench.decide(run, "reject")
        bench.decide(children(bench, run)[1])
        bench.decide(run)
        assert answer(bench, run).decided_by == ["admin"]

    def test_leaves_out_the_votes_in_a_child_that_the_reader_may_not_see(self, bench):
        reader = bench.user("vic", "viewer")
        run = bench.start(sequence(call(bench.save(sequence(gate(), name="Secret", visible_to=["hr"])))))
        bench.decide(child(bench, run), reason="Private")
        assert answer(bench, run, reader).in_words() == "was approved"
        assert answer(bench, run).in_words() == "was approved by admin: Private"

    def test_has_the_value_as_the_reviewer_of_a_shared_policy_edited_it(self, bench):
        shared = call(inline(call(REVIEW, input={"amount": "{sum}"})), input={"sum": "{order.total}"}, keep=[])
        run = bench.start(sequence(shared), {"order": {"id": 7, "total": 100}})
        bench.decide(child(bench, child(bench, run)), input={"amount": 40})
        assert answer(bench, run).values == {"order": {"id": 7, "total": 40}}

    def test_takes_no_value_that_a_childs_step_changed(self, bench):
        run = bench.start(sequence(call(inline(gate(), put("a", amount=1)), input={"amount": "{total}"})), {"total": 9})
        bench.decide(child(bench, run))
        assert answer(bench, run).values == {"total": 9}

    def test_takes_no_edit_that_another_gate_did_not_see(self, bench):
        run = bench.start(sequence(call(REVIEW, input={"amount": "{total}"}), gate(prompt="{total}?")), {"total": 9})
        bench.decide(child(bench, run), input={"amount": 900})
        bench.decide(run)
        assert answer(bench, run).values == {"total": 9}


class TestTheConcurrencyKey:
    def test_cannot_be_edited_to_that_of_another_runs_turn(self, bench):
        deploy = sequence(gate(prompt="Deploy {to}?"), concurrency={"key": "{to.env}"})
        run = bench.start(deploy, {"to": {"env": "test", "version": 1}})
        with pytest.raises(InvalidRequest, match="'to' is in the workflow's concurrency key"):
            bench.decide(run, input={"to": {"env": "live", "version": 1}})
        bench.decide(run, input={"to": {"env": "test", "version": 2}})
        assert bench.run(run).outcome == "success"

    def test_cannot_be_repaired(self, bench):
        run = bench.start(sequence(tool("a", "set", {"b": "{absent}"}), concurrency={"key": "{env}"}), {"env": "test"})
        with pytest.raises(InvalidRequest, match="concurrency key"):
            runs.repair(bench.engine, bench.admin, run, Repair("Typo", {"env": "live", "absent": 1}))


@pytest.mark.parametrize(
    "asking",
    [
        call({"nodes": [gate(), node("wait", "delay", seconds=60)], "edges": []}),
        call(inline(call({"nodes": [gate(), node("wait", "delay", seconds=60)], "edges": []}))),
        each(inline(node("wait", "delay", seconds="{item}"), gate())),
    ],
)
def test_a_newer_run_replaces_one_whose_child_asks_while_other_work_goes_on(bench, asking):
    workflow = bench.save(sequence(asking, replace_waiting="same"))
    older = bench.start(workflow, {"things": [1, 60]})
    bench.advance(1)
    newer = bench.start(workflow, {"things": [1, 60]})
    assert (bench.run(older).status, bench.run(older).replaced_by) == ("cancelled", newer)
    assert {bench.run(each).status for each in children(bench, older)} == {"cancelled"}


def test_deciding_on_a_parent_points_to_its_children(bench):
    with pytest.raises(AmbiguousGate, match="waits for its child runs"):
        bench.decide(bench.start(sequence(call(inline(gate())))))


def test_an_item_times_out_in_a_scheduled_run_that_cleans_up_and_is_erased_whole(bench):
    ann = bench.user("ann", "finance")
    review = gate(approvers=roles("finance"), deadline_seconds=600, on_timeout="auto_reject")
    items = each(inline(review, put("pay", paid="{item}"), **cleaned_by(inline(put("tidy")))), max_parallel=1)
    schedules = [{"every_seconds": 3600, "input": {"things": ["a", "b"]}}]
    bench.save(flow([items], schedules=schedules, concurrency={}, **cleaned_by(inline(gate("confirm")))))
    bench.advance(3600)
    with bench.engine.database.connect() as connection:
        run = connection.exec_driver_sql("SELECT id FROM runs WHERE parent_id IS NULL").scalar_one()
    bench.advance(600)
    late, approved = children(bench, run)
    bench.decide(approved, by=ann)
    clean_up = children(bench, run)[-1]
    assert [bench.run(each).outcome for each in (late, approved, run)] == ["timed_out", "success", "timed_out"]
    assert [bench.run(child(bench, each)).outcome for each in (late, approved)] == ["success"] * 2
    assert bench.run(clean_up).input["ended"]["outcome"] == "timed_out"
    with pytest.raises(Conflict, match="family"):
        erasing.erase(bench.engine, bench.admin, late)
    bench.decide(clean_up)
    erasing.erase(bench.engine, bench.admin, late)
    for each_id in (run, late, approved, clean_up):
        with pytest.raises(NotFound):
            bench.run(each_id)


def test_a_delegate_decides_in_a_child_unless_they_requested_its_root(bench):
    ann, bob = bench.user("ann", "finance"), bench.user("bob", "approver")
    delegations.add(bench.engine, ann, "bob", ends_at=bench.now + 60)
    workflow = bench.save(sequence(call(inline(gate(approvers=roles("finance"), allow_self_approval=False)))))
    own, others = bench.start(workflow, requested_by="bob"), bench.start(workflow)
    with pytest.raises(NotEligible):
        bench.decide(child(bench, own), by=bob)
    bench.decide(child(bench, others), by=bob)
    assert answer(bench, others).in_words() == "was approved by bob"
