"""`workflow` nodes, on the real engine and store."""

import re
from functools import partial

import pytest
from sqlalchemy import event

from orchestrator.core.lifecycle import Repair
from orchestrator.engine.commands import runs, steps
from orchestrator.errors import Conflict, GateClosed, InvalidRequest
from support.families import call, child, children, commands_lost, each, inline
from support.flows import edge, flow, gate, line, put, sequence, tool, users

POLITE = {"nodes": [gate(), put("tell", told=True)], "edges": [edge("review", "tell", "rejected")]}
HURRIED = inline(gate(deadline_seconds=60, on_timeout="auto_reject"))


def fail(bench, node_id=None):
    steps.finish(bench.engine, bench.claim(node_id), steps.Outcome(error="boom"))


def ending(bench, run_id):
    run = bench.run(run_id)
    return run.status, run.outcome, run.error_code


def test_a_child_gets_only_its_input_and_returns_what_is_kept(bench):
    shared = bench.save(sequence(gate(prompt="Pay {amount}?"), name="Finance"))
    asking = call(shared, input={"amount": "{total}"}, keep=["amount", "absent"])
    run = bench.start(sequence(asking, put("pay", paid="{call.amount}")), {"total": 50, "secret": "x"})
    parent, asked = bench.run(run), bench.run(child(bench, run))
    assert (parent.status, parent.pending_gates, parent.pending_gate) == ("paused", [], None)
    assert (parent.steps[0].status, parent.steps[0].child_run_ids) == ("waiting", [asked.id])
    assert (asked.input, asked.started_by, dict(asked.parent)) == (
        {"amount": 50},
        "admin",
        {"run_id": run, "node_id": "call"},
    )
    bench.decide(asked.id, input={"amount": 40})
    assert bench.run(run).output == {"total": 50, "secret": "x", "call": {"amount": 40}, "paid": 40}
    assert bench.run(run).steps[0].child_run_ids == [asked.id]


def test_a_parent_is_running_again_while_its_child_works(bench):
    run = bench.start(sequence(call(inline(gate(), put("work"), gate("second")))))
    bench.work = lambda: None
    bench.decide(child(bench, run))
    assert bench.run(run).status == "running"
    steps.finish(bench.engine, bench.claim(), steps.Outcome())
    assert bench.run(run).status == "paused"


def test_the_version_is_the_newest_when_the_node_begins_unless_it_is_pinned(bench):
    bench.save(sequence(put("a", version=1), name="Shared"))
    run = bench.start(sequence(gate(), call("shared"), call("shared", "pinned", version=1)))
    bench.save(sequence(put("a", version=2), name="Shared"))
    bench.decide(run)
    assert [bench.run(run).output[key]["version"] for key in ("call", "pinned")] == [2, 1]


@pytest.mark.parametrize(("body", "code"), [(inline(gate()), "rejected"), (POLITE, "rejected"), (HURRIED, "timed_out")])
def test_a_child_that_was_refused_never_passes_for_a_success(bench, body, code):
    run = bench.start(sequence(call(body), put("pay")))
    bench.advance(60) if body is HURRIED else bench.decide(child(bench, run), "reject")
    assert ending(bench, run) == ("failed", code, code)
    assert "pay" not in bench.statuses(run)
    assert child(bench, run) in bench.run(run).error


@pytest.mark.parametrize(
    ("ending_by", "edges", "taken", "outcome"),
    [
        ("deadline", ["timed_out", "rejected", "failed"], "timed_out", "timed_out"),
        ("deadline", ["rejected", "failed"], "rejected", "timed_out"),
        ("deadline", ["failed"], "failed", "timed_out"),
        ("rejection", ["timed_out", "failed"], "failed", "rejected"),
        ("cancellation", ["cancelled", "failed"], "cancelled", "failed"),
        ("cancellation", ["rejected", "failed"], "failed", "failed"),
    ],
)
def test_a_refusal_takes_the_nearest_edge_and_holds_back_a_merge(bench, ending_by, edges, taken, outcome):
    nodes = [call(HURRIED), put("beside"), put("pay"), *map(put, edges)]
    wiring = [*line("call", "pay"), *line("beside", "pay"), *(edge("call", name, name) for name in edges)]
    run = bench.start(flow(nodes, wiring))
    if ending_by == "rejection":
        bench.decide(child(bench, run), "reject")
    elif ending_by == "cancellation":
        runs.cancel(bench.engine, bench.admin, child(bench, run))
    bench.advance(60)
    assert {name for name, status in bench.statuses(run).items() if status == "success"} == {"beside", taken}
    assert ending(bench, run) == ("success", outcome, None)


def test_a_handled_failure_that_left_a_child_unstarted_is_no_success(bench):
    wiring = [edge("work", "call"), edge("work", "tell", "failed")]
    run = bench.start(flow([put("work"), call(inline(gate())), put("tell")], wiring), work=False)
    fail(bench)
    bench.work()
    assert ending(bench, run) == ("success", "failed", None)


def test_a_missing_workflow_fails_the_step_until_it_is_saved(bench):
    run = bench.start(sequence(call("later")))
    assert "There is no workflow 'later'" in bench.run(run).error
    bench.save(sequence(put("a"), name="Later"))
    runs.resume(bench.engine, bench.admin, run)
    bench.work()
    assert ending(bench, run) == ("success", "success", None)


def test_nesting_stops_at_ten_levels(bench):
    run = deepest = bench.start(sequence(call("flow")))
    for _ in range(10):
        deepest = child(bench, deepest)
    assert "limit of 10 levels" in bench.run(deepest).error
    assert (children(bench, deepest), bench.run(run).status) == ([], "failed")


def test_a_child_whose_input_is_refused_fails_and_can_be_repaired(bench):
    schema = {"type": "object", "properties": {"amount": {"type": "number"}}}
    strict = bench.save(sequence(put("pay", paid="{amount}"), name="Strict", input_schema=schema))
    run = bench.start(sequence(call(strict, input={"amount": "lots"})))
    refused = child(bench, run)
    assert "input_schema" in bench.run(run).error
    with pytest.raises(InvalidRequest, match="input_schema"):
        runs.resume(bench.engine, bench.admin, refused)
    runs.resume(bench.engine, bench.admin, run)
    assert (bench.run(run).status, bench.run(refused).steps) == ("failed", [])
    runs.repair(bench.engine, bench.admin, refused, Repair("A typo", {"amount": 5}))
    bench.work()
    assert bench.run(run).output["call"]["paid"] == 5


class TestStopping:
    def grandchild(self, bench, *nodes, work=True):
        run = bench.start(sequence(call(inline(call(inline(*nodes))))), work=work)
        return run, child(bench, child(bench, run))

    def test_a_cancellation_takes_a_grandchilds_request_out_of_the_inbox(self, bench):
        run, grandchild = self.grandchild(bench, gate())
        runs.cancel(bench.engine, bench.admin, run)
        assert (bench.run(grandchild).status, bench.run(grandchild).pending_gates) == ("cancelled", [])

    def test_no_decision_is_accepted_before_the_cancellation_has_spread(self, bench):
        run, grandchild = self.grandchild(bench, gate(), put("pay"))
        with commands_lost():
            runs.cancel(bench.engine, bench.admin, run)
        with pytest.raises(GateClosed, match="withdrawn"):
            bench.decide(grandchild)
        bench.advance(1)
        assert bench.run(grandchild).status == "cancelled"

    def test_no_deadline_approves_before_the_cancellation_has_spread(self, bench):
        run, grandchild = self.grandchild(bench, gate(deadline_seconds=60, on_timeout="auto_approve"))
        with commands_lost():
            runs.cancel(bench.engine, bench.admin, run)
        bench.advance(60)
        assert (bench.run(grandchild).status, bench.events(grandchild, "gate_timed_out")) == ("cancelled", [])

    def test_no_step_is_claimed_or_handed_off_before_the_cancellation_has_spread(self, bench):
        run = bench.start(sequence(each(inline(put("a"), put("b")))), {"things": [1, 2]}, work=False)
        executing = bench.claim()
        with commands_lost():
            runs.cancel(bench.engine, bench.admin, run)
        offer = steps.Handoff("holder", ["orchestrator"], 300)
        assert steps.finish(bench.engine, executing, steps.Outcome(), offer).successor is None
        assert [bench.claim(), bench.claim()] == [None, None]

    def test_a_loop_cancels_the_children_of_the_nodes_that_it_clears(self, bench):
        wiring = [*line("draft", "call"), *line("draft", "review"), edge("review", "draft", "rejected", 3)]
        run = bench.start(flow([put("draft"), call(inline(gate())), gate()], wiring))
        first = child(bench, run)
        with commands_lost():
            bench.decide(run, "reject", node_id="review")
            with pytest.raises(GateClosed):
                bench.decide(first)
        bench.advance(1)
        assert [bench.run(each).status for each in children(bench, run)] == ["cancelled", "paused"]
        assert bench.run(run).status == "paused"

    def test_a_parents_failure_fails_its_children_and_its_resume_resumes_them(self, bench):
        run = bench.start(flow([call(inline(call(inline(gate())))), put("other")]), work=False)
        grandchild = child(bench, child(bench, run))
        fail(bench)
        assert ending(bench, grandchild) == ("failed", "failed", "parent_failed")
        with pytest.raises(Conflict, match="resume that run"):
            runs.resume(bench.engine, bench.admin, grandchild)
        runs.resume(bench.engine, bench.admin, run)
        bench.work()
        assert bench.run(run).status == "paused"
        bench.decide(grandchild)
        assert bench.run(run).outcome == "success"

    def test_a_resume_before_the_failure_has_reached_the_children_loses_none(self, bench):
        run = bench.start(flow([call(inline(call(inline(gate())))), put("other")]), work=False)
        with commands_lost():
            fail(bench)
            runs.resume(bench.engine, bench.admin, run)
        bench.advance(1)
        bench.decide(child(bench, child(bench, run)))
        assert bench.run(run).outcome == "success"


class TestResuming:
    def failed_grandchild(self, bench):
        body = inline(put("charge"), put("ship"))
        run = bench.start(sequence(call(inline(call(body))), put("after")), work=False)
        steps.finish(bench.engine, bench.claim(), steps.Outcome())
        fail(bench)
        assert ending(bench, run) == ("failed", "failed", "step_failed")
        return run, child(bench, child(bench, run))

    @pytest.mark.parametrize("how", ["the root", "the grandchild", "a repair"])
    def test_every_ancestor_goes_on_and_finished_work_is_not_repeated(self, bench, how):
        run, grandchild = self.failed_grandchild(bench)
        if how == "a repair":
            runs.repair(bench.engine, bench.admin, grandchild, Repair("Shipped by hand", node_id="ship"))
        else:
            runs.resume(bench.engine, bench.admin, run if how == "the root" else grandchild)
        bench.work()
        assert bench.run(run).outcome == "success"
        assert child(bench, child(bench, run)) == grandchild
        assert [step.node_id for step in bench.run(grandchild).steps] == ["charge", "ship", "ship"]

    def test_a_resumed_child_starts_nothing_until_its_parent_waits_for_it_again(self, bench):
        run, grandchild = self.failed_grandchild(bench)
        with commands_lost():
            runs.resume(bench.engine, bench.admin, grandchild)
        assert (bench.run(grandchild).status, bench.broker.messages) == ("pending", [])
        bench.advance(1)
        assert bench.run(run).outcome == "success"

    def test_a_child_whose_parent_has_moved_on_cannot_be_resumed(self, bench):
        run = bench.start(flow([call(inline(gate())), gate("plan_b")], [edge("call", "plan_b", "rejected")]))
        bench.decide(child(bench, run), "reject")
        with pytest.raises(Conflict, match="has moved on"):
            runs.resume(bench.engine, bench.admin, child(bench, run))

    def test_a_child_fails_again_if_its_parent_moves_on_during_its_resume(self, bench):
        run = bench.start(sequence(each(inline(gate()), tolerate=["rejected"])), {"things": [1, 2]})
        first, second = children(bench, run)
        bench.decide(first, "reject")
        with commands_lost():
            runs.resume(bench.engine, bench.admin, first)
            runs.cancel(bench.engine, bench.admin, run)
        bench.advance(1)
        assert [bench.run(each).status for each in (first, second)] == ["failed", "cancelled"]

    def test_a_child_cannot_be_marked_as_done_or_have_its_input_changed_from_above(self, bench):
        run = bench.start(sequence(call(inline(gate()), input={"amount": "{total}"}), put("pay")), {"total": 5})
        bench.decide(child(bench, run), "reject")
        with pytest.raises(InvalidRequest, match="Only a failed work step"):
            runs.repair(bench.engine, bench.admin, run, Repair("Why not", node_id="call"))
        with pytest.raises(InvalidRequest, match="repair the failed child"):
            runs.repair(bench.engine, bench.admin, run, Repair("More", {"total": 5000}))


def test_no_deadline_approves_a_later_child_after_a_person_rejected_one(bench):
    body = inline(call(inline(gate(deadline_seconds=60, on_timeout="auto_approve"))))
    run = bench.start(sequence(call(body), put("pay"), edges=[edge("call", "call", "rejected", 3)]))
    bench.decide(child(bench, child(bench, run)), "reject")
    again = child(bench, children(bench, run)[1])
    assert bench.run(again).pending_gate.on_timeout == "escalate"
    bench.advance(60)
    assert (bench.run(again).pending_gate.escalated, bench.run(run).status) == (True, "paused")


class TestSignedValues:
    NAMED = gate("sign", prompt="Pay {amount}?", approvers=users("admin"))

    def test_a_copy_passed_down_cannot_be_edited_at_any_depth(self, bench):
        body = inline(call(inline(gate(prompt="{sum} {note}")), input={"sum": "{total}", "note": "hi"}))
        run = bench.start(sequence(self.NAMED, call(body, input={"total": "{amount}"})), {"amount": 50})
        bench.decide(run)
        grandchild = child(bench, child(bench, run))
        with pytest.raises(InvalidRequest, match="'sum' holds a value that was signed"):
            bench.decide(grandchild, input={"sum": 5000})
        bench.decide(grandchild, input={"sum": 50, "note": "changed"})
        assert bench.run(run).outcome == "success"

    def test_a_signed_item_cannot_be_repaired(self, bench):
        signing = gate("sign", approvers=users("admin"))
        run = bench.start(sequence(signing, each(inline(tool("pay", "no_such_tool")))), {"things": [50]})
        bench.decide(run)
        with pytest.raises(InvalidRequest, match="'item' holds a value that was signed"):
            runs.repair(bench.engine, bench.admin, child(bench, run), Repair("More", {"item": 5000}))

    @pytest.mark.parametrize("change", [{"total": 5000}, {"call": {"amount": 5000}}])
    def test_what_a_child_signed_is_fixed_in_its_parent(self, bench, change):
        asking = call(inline(call(inline(self.NAMED), input={"amount": "{amount}"})), input={"amount": "{total}"})
        run = bench.start(sequence(asking, gate(), put("pay", paid="{total}")), {"total": 50})
        bench.decide(child(bench, child(bench, run)))
        with pytest.raises(InvalidRequest, match="signed in or before the child runs of 'call'"):
            bench.decide(run, input=change)

    def test_what_one_child_signed_is_fixed_in_the_next(self, bench):
        second = call(inline(gate()), "second", input={"sum": "{call.amount}"})
        run = bench.start(sequence(call(inline(self.NAMED), input={"amount": 50}), second))
        bench.decide(child(bench, run))
        with pytest.raises(InvalidRequest, match="signed"):
            bench.decide(children(bench, run)[1], input={"sum": 5000})

    def test_one_items_signature_does_not_fix_anothers_value(self, bench):
        run = bench.start(sequence(each(inline(self.NAMED), **{"as": "amount"}, max_parallel=1)), {"things": [1, 2]})
        bench.decide(child(bench, run))
        bench.decide(children(bench, run)[1], input={"amount": 3})
        assert [result["output"]["amount"] for result in bench.run(run).output["each"]] == [1, 3]

    def test_a_rejection_that_loops_back_past_the_child_may_change_it(self, bench):
        form = {"type": "object", "properties": {"total": {"type": "number"}}}
        asking = call(inline(self.NAMED), input={"amount": "{total}"})
        document = sequence(asking, gate(rejection_form=form), edges=[edge("review", "call", "rejected", 2)])
        run = bench.start(document, {"total": 50})
        bench.decide(child(bench, run))
        bench.decide(run, "reject", input={"total": 60})
        assert bench.run(children(bench, run)[1]).pending_gate.prompt == "Pay 60?"

    def test_a_reviewer_cannot_choose_who_decides_in_a_child(self, bench):
        shared = bench.save(sequence(gate(approvers=users("{boss}")), name="Shared"))
        run = bench.start(sequence(gate(), call(shared, input={"boss": "{manager}"})), {"manager": "ann"})
        with pytest.raises(InvalidRequest, match="says who decides in the child runs"):
            bench.decide(run, input={"manager": "admin"})


def test_a_workflow_that_uses_no_other_run_asks_nothing_about_families(bench):
    if not bench.engine.database.is_sqlite:
        pytest.skip("Only SQLite can list its statements")
    statements = []
    bench.engine.database.close()
    event.listen(pool := bench.engine.database.pool, "checkout", trace := partial(_trace, statements.append))
    try:
        bench.decide(bench.start(sequence(put("a"), gate(), put("b"))))
    finally:
        event.remove(pool, "checkout", trace)
        bench.engine.database.close()
    assert any("queue" in each for each in statements)
    assert not [each for each in statements if re.search(r"(FROM|INTO) (commands|calls|children|tickets|late_)", each)]


def _trace(note, connection, *_):
    connection.set_trace_callback(note)
