"""`for_each` nodes, and what a family looks like from outside."""

import pytest
from sqlalchemy import func, select

from orchestrator.beat import retention, run_commands
from orchestrator.core.families import receiving
from orchestrator.engine.commands import erasing, runs, steps
from orchestrator.engine.queries.audit import decision_records
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import Conflict, GateClosed, NotFound
from orchestrator.store import tables
from orchestrator.store.definitions import node_queues
from orchestrator_client import limits
from support.families import call, child, children, cleaned_by, commands_lost, each, inline
from support.flows import edge, flow, gate, put, sequence, tool, users

ASK_AND_PAY = inline(gate(prompt="Pay {item}?"), put("pay", paid="{item}"))


def results(bench, run, *fields):
    return [tuple(result[field] for field in fields) for result in bench.run(run).state["each"]]


def statuses(bench, run):
    return [bench.run(item).status for item in children(bench, run)]


def count(bench, table):
    with bench.engine.database.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_one_answer_decides_one_item_and_results_keep_the_items_order(bench):
    run = bench.start(sequence(each(ASK_AND_PAY, tolerate=["rejected"], keep=["paid"])), {"things": [10, 20, 30]})
    first, second, third = children(bench, run)
    bench.decide(third)
    assert statuses(bench, run) == ["paused", "paused", "success"]
    bench.decide(second, "reject")
    bench.decide(first)
    assert results(bench, run, "item", "run_id", "outcome", "output") == [
        (10, first, "success", {"paid": 10}),
        (20, second, "rejected", None),
        (30, third, "success", {"paid": 30}),
    ]
    assert bench.run(run).outcome == "success"


def test_equal_items_have_their_own_idempotency_keys(bench):
    run = bench.start(sequence(each(inline(put("a", key="{$idempotency_key}")))), {"things": [None, None]})
    assert len({output["key"] for (output,) in results(bench, run, "output")}) == 2


def test_an_empty_list_succeeds_at_once(bench):
    assert bench.run(bench.start(sequence(each(ASK_AND_PAY)), {"things": []}, work=False)).output["each"] == []


@pytest.mark.parametrize(
    ("things", "cause"), [("abc", "must give a list"), (None, "must give a list"), ([0] * 10_001, "limit is 10,000")]
)
def test_anything_but_a_list_within_the_limit_fails_the_step(bench, things, cause):
    run = bench.start(sequence(each(ASK_AND_PAY)), {"things": things})
    assert cause in bench.run(run).error and children(bench, run) == []


def test_it_waits_for_every_item_and_ends_with_the_first_outcome_that_is_not_tolerated(bench):
    document = flow([each(ASK_AND_PAY), put("report", all="{each}")], [edge("each", "report", "cancelled")])
    run = bench.start(document, {"things": [1, 2, 3]})
    first, second, third = children(bench, run)
    bench.decide(third, "reject")
    runs.cancel(bench.engine, bench.admin, second)
    assert bench.run(run).status == "paused"
    bench.decide(first)
    assert [result["outcome"] for result in bench.run(run).output["all"]] == ["success", "cancelled", "rejected"]
    assert "item 2 of 3" in bench.run(run).steps[0].error


def test_no_more_are_live_than_allowed_and_all_use_one_version(bench):
    shared = bench.save(sequence(gate(), name="Shared"))
    run = bench.start(sequence(each(shared, max_parallel=2)), {"things": [1, 2, 3]})
    bench.save(sequence(put("skips_the_gate"), name="Shared"))
    assert (statuses(bench, run), bench.run(run).status) == (["paused", "paused"], "paused")
    bench.decide(children(bench, run)[1])
    assert statuses(bench, run) == ["paused", "success", "paused"]


def test_resumed_items_wait_for_room_too(bench):
    run = bench.start(sequence(each(inline(gate()), max_parallel=1)), {"things": [1, 2, 3]})
    bench.decide(children(bench, run)[0], "reject")
    first, second = children(bench, run)
    runs.resume(bench.engine, bench.admin, first)
    assert statuses(bench, run) == ["pending", "paused"]
    bench.decide(second, "reject")
    assert statuses(bench, run) == ["paused", "failed"]
    bench.decide(first, "reject")
    bench.decide(children(bench, run)[2], "reject")
    runs.resume(bench.engine, bench.admin, run)
    assert statuses(bench, run) == ["paused", "failed", "failed"]
    for item in children(bench, run):
        bench.decide(item)
    assert bench.run(run).outcome == "success"


def test_resuming_one_item_leaves_the_others_rejections_standing(bench):
    run = bench.start(sequence(each(ASK_AND_PAY)), {"things": [1, 2]})
    for item in children(bench, run):
        bench.decide(item, "reject")
    runs.resume(bench.engine, bench.admin, children(bench, run)[1])
    assert (statuses(bench, run), bench.run(run).status) == (["failed", "paused"], "paused")
    bench.decide(children(bench, run)[1])
    assert bench.run(run).error_code == "rejected"


def test_resuming_the_parent_does_not_ask_again_about_a_tolerated_rejection(bench):
    run = bench.start(sequence(each(ASK_AND_PAY, tolerate=["rejected"])), {"things": [1, 2]})
    bench.decide(children(bench, run)[0], "reject")
    bench.work, work = lambda: None, bench.work
    bench.decide(children(bench, run)[1])
    steps.finish(bench.engine, bench.claim(), steps.Outcome(error="Down"))
    runs.resume(bench.engine, bench.admin, run)
    work()
    assert results(bench, run, "outcome") == [("rejected",), ("success",)]


def test_outputs_past_the_limit_fail_the_run_and_say_that_the_work_was_done(bench, monkeypatch):
    monkeypatch.setattr(limits, "STATE_BYTES", 3_000)
    wiring = [edge("each", "tell", "failed")]
    run = bench.start(flow([each(inline(put("a", big="x" * 2_000))), put("tell")], wiring), {"things": [1, 2]})
    assert "work was done" in bench.run(run).error and statuses(bench, run) == ["success", "success"]


def test_a_long_list_is_started_and_cancelled_in_batches(bench):
    run = bench.start(sequence(each(inline(gate()))), {"things": list(range(130))})
    assert (len(children(bench, run)), bench.run(run).status) == (50, "running")
    bench.advance(0)
    items = children(bench, run)
    assert (bench.run(run).steps[0].child_run_ids, bench.run(run).status) == (items, "paused")
    assert bench.run(items[-1]).input == {"item": 129}
    runs.cancel(bench.engine, bench.admin, run)
    with pytest.raises(GateClosed):
        bench.decide(items[-1])
    assert count(bench, tables.gates) == 130
    bench.advance(0)
    assert (count(bench, tables.gates), count(bench, tables.commands)) == (0, 0)


def test_workers_learn_of_the_queues_that_inline_workflows_name(bench):
    body = inline(call(inline(tool("pay", "set", queue="payments"))))
    bench.save(sequence(each(body), call("other"), **cleaned_by(inline(tool("revoke", "set", queue="access")))))
    with bench.engine.database.connect() as connection:
        assert node_queues.in_use(connection) == {"payments": "flow.each.call/pay", "access": "flow.finally/revoke"}


def test_a_workflows_decisions_include_those_of_its_items(bench):
    bench.decide(child(bench, bench.start(sequence(each(ASK_AND_PAY)), {"things": [1]})))
    for workflow_id, expected in [("flow", 1), ("flow.each", 1), ("flo", 0), ("FLOW", 0)]:
        wanted = decision_records.Filter(workflow_id=workflow_id)
        assert len(decision_records.decisions(bench.engine, bench.admin, wanted).items) == expected


class TestCommands:
    def test_a_child_whose_start_was_lost_and_then_cancelled_runs_nothing(self, bench):
        with commands_lost():
            run = bench.start(sequence(call(inline(put("pay")))))
            runs.cancel(bench.engine, bench.admin, run)
        assert children(bench, run) == []
        bench.advance(1)
        assert (bench.statuses(child(bench, run)), count(bench, tables.commands)) == ({"pay": "cancelled"}, 0)

    def test_a_locked_run_holds_up_no_other_runs_commands(self, bench):
        if bench.engine.database.is_sqlite:
            pytest.skip("SQLite has no locks on rows")
        run = bench.start(sequence(each(inline(gate()))), {"things": [1, 2]})
        with bench.engine.database.transaction() as connection:
            connection.execute(select(tables.runs).where(tables.runs.c.id == children(bench, run)[0]).with_for_update())
            runs.cancel(bench.engine, bench.admin, run)
            assert statuses(bench, run) == ["paused", "cancelled"]
        bench.advance(1)
        assert statuses(bench, run) == ["cancelled", "cancelled"]

    def test_one_that_cannot_be_carried_out_holds_up_no_other_and_is_tried_again(self, bench, monkeypatch):
        def begin(turn, start, begin=receiving.begin_child):
            assert start.input["item"] != "poison"
            begin(turn, start)

        with monkeypatch.context() as patch:
            patch.setattr(receiving, "begin_child", begin)
            run = bench.start(sequence(each(inline(put("a")))), {"things": ["poison", "fine"]})
            bench.now += 1
            assert (run_commands.sweep(bench.engine), statuses(bench, run)) == (0, ["success"])
        bench.advance(30)
        assert bench.run(run).outcome == "success"


class TestVisibility:
    def sees(self, bench, caller):
        listed = {run.id for run in run_queries.runs(bench.engine, caller).items}
        for run in run_queries.runs(bench.engine, bench.admin).items:
            if run.id in listed:
                run_queries.run(bench.engine, caller, run.id)
            else:
                with pytest.raises(NotFound):
                    run_queries.run(bench.engine, caller, run.id)
        assert set(approvals.listed(bench.engine, caller, lambda each: each.run.id).items) <= listed
        return listed

    def test_an_items_reviewer_sees_that_item_alone(self, bench):
        ann, _ = bench.user("ann"), bench.user("bob")
        run = bench.start(sequence(each(inline(gate(approvers=users("{item}"))))), {"things": ["ann", "bob"]})
        assert self.sees(bench, ann) == {children(bench, run)[0]}

    def test_a_child_needs_a_role_from_its_own_list_and_from_each_ancestors(self, bench):
        inner = bench.save(sequence(gate(approvers=users("admin")), name="Inner", visible_to=["legal"]))
        run = bench.start(sequence(call(inline(call(inner))), visible_to=["hr"]))
        middle = child(bench, run)
        assert self.sees(bench, bench.user("neither", "viewer")) == set()
        assert self.sees(bench, bench.user("lex", "viewer", "legal")) == set()
        assert self.sees(bench, hr := bench.user("hana", "viewer", "hr")) == {run, middle}
        assert self.sees(bench, bench.user("both", "viewer", "hr", "legal")) == {run, middle, child(bench, middle)}
        bench.save(sequence(put("a"), visible_to=["board"]))
        assert self.sees(bench, hr) == set()

    def test_rest_lists_children_and_leads_back(self, bench, rest):
        run = bench.start(sequence(each(ASK_AND_PAY)), {"things": [1, 2]})
        api = rest()
        listed = api.get("/api/runs", params={"parent_id": run}).json()["items"]
        assert [item["parent"] for item in listed] == [{"run_id": run, "node_id": "each"}] * 2
        [step] = api.get(f"/api/runs/{run}/steps").json()["items"]
        assert step["child_run_ids"] == [item["id"] for item in reversed(listed)]
        assert (listed[0]["workflow_id"], listed[0]["workflow_name"]) == ("flow.each", "Flow / each")


class TestRemoving:
    FAMILY = sequence(each(ASK_AND_PAY), concurrency={"limit": 1}, **cleaned_by(inline(gate())))

    def left(self, bench):
        return {table.name for table in tables.metadata.sorted_tables if "run_id" in table.c and count(bench, table)}

    def ended(self, bench):
        """All but its clean-up has ended."""
        run = bench.start(self.FAMILY, {"things": ["secret"]})
        bench.decide(child(bench, run))
        return run, *children(bench, run)

    def test_erasing_any_member_erases_the_family_once_all_have_ended(self, bench):
        run, item, clean_up = self.ended(bench)
        with pytest.raises(Conflict, match=f"run {clean_up} of this one's family is paused"):
            erasing.erase(bench.engine, bench.admin, run)
        bench.decide(clean_up)
        assert erasing.erase(bench.engine, bench.admin, item).decisions_kept == 2
        assert (count(bench, tables.runs), self.left(bench) - {"lineage"}) == (0, {"receipts"})

    def test_a_run_whose_clean_up_has_yet_to_start_is_not_erased(self, bench):
        run = bench.start(sequence(gate(), **cleaned_by(inline(put("revoke")))))
        with commands_lost():
            runs.cancel(bench.engine, bench.admin, run)
        with pytest.raises(Conflict, match="clean-up"):
            erasing.erase(bench.engine, bench.admin, run)

    def test_retention_waits_for_the_youngest_and_the_root_still_leads_to_the_decisions(self, bench, monkeypatch):
        monkeypatch.setenv("ORCHESTRATOR_KEEP_RUNS", "1d")
        run, _, clean_up = self.ended(bench)
        bench.now += 2 * 86_400
        assert retention.remove_old(bench.engine) == 0
        bench.decide(clean_up)
        assert retention.remove_old(bench.engine) == 0
        bench.now += 2 * 86_400
        assert (retention.remove_old(bench.engine), count(bench, tables.runs)) == (3, 0)
        assert erasing.erase(bench.engine, bench.admin, run).decisions_kept == 2
        monkeypatch.setenv("ORCHESTRATOR_KEEP_DECISIONS", "1d")
        retention.remove_old(bench.engine)
        assert self.left(bench) == set()
