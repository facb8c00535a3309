"""`finally` and `concurrency`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.engine.commands import runs, steps
from orchestrator.errors import Conflict, InvalidRequest
from orchestrator_client import limits
from support.families import call, child, children, cleaned_by, commands_lost, inline
from support.flows import edge, flow, gate, line, put, sequence, tool

REVOKE = cleaned_by(inline(put("revoke")))
ONE_AT_A_TIME = {"concurrency": {"key": "{env}"}}
LIVE = {"env": "live"}


def cancel(bench, run):
    runs.cancel(bench.engine, bench.admin, run)


def finish(bench, claim, output=None, error=None):
    steps.finish(bench.engine, claim, steps.Outcome(output, error))


def statuses(bench, run_ids):
    return [bench.run(run).status for run in run_ids]


class TestCleanUp:
    @pytest.mark.parametrize(
        ("how", "status", "outcome"),
        [("approve", "success", "success"), ("reject", "failed", "rejected"), ("cancel", "cancelled", "cancelled")],
    )
    def test_it_runs_once_however_the_run_ends_and_hides_nothing(self, bench, how, status, outcome):
        run = bench.start(sequence(put("grant", granted=True), gate(), **cleaned_by(inline(put("revoke"), gate()))))
        cancel(bench, run) if how == "cancel" else bench.decide(run, how)
        bench.advance(5)
        clean_up = bench.run(child(bench, run))
        ended = {"run_id": run, "status": status, "outcome": outcome, "error": bench.run(run).error}
        assert clean_up.input == bench.run(run).state | {"ended": ended | {"began": ["grant"], "late": {}}}
        assert (clean_up.parent.node_id, "approval_review" in clean_up.state) == (None, False)
        bench.decide(clean_up.id, "reject")
        runs.resume(bench.engine, bench.admin, clean_up.id)
        bench.decide(clean_up.id)
        assert (bench.run(child(bench, run)).outcome, bench.run(run).outcome) == ("success", outcome)

    @pytest.mark.parametrize("ending", ["output", "error", "timeout", "lost worker"])
    def test_it_waits_for_the_step_that_a_cancellation_found_executing(self, bench, ending):
        run = bench.start(sequence(put("grant"), put("next"), **REVOKE), work=False)
        granting = bench.claim()
        cancel(bench, run)
        bench.advance(1)
        shown = bench.run(run)
        assert (children(bench, run), shown.steps[0].status, shown.checkpoint.queue) == ([], "cancelled", [])
        if ending in ("output", "error"):
            finish(bench, granting, {"token": 7}, "Down" if ending == "error" else None)
        for _ in range({"lost worker": 40, "timeout": 2}.get(ending, 1)):
            bench.advance(301 if ending == "timeout" else 3)
        ended = bench.run(child(bench, run)).input["ended"]
        assert (ended["began"], ended["late"]) == (["grant"], {"grant": {"token": 7}} if ending == "output" else {})
        assert (bench.run(run).state, bench.statuses(run)) == ({}, {"grant": "cancelled"})

    def test_it_waits_for_an_attempt_that_has_timed_out_even_if_a_retry_succeeds(self, bench):
        retry = {"max_attempts": 2, "backoff_seconds": 0}
        run = bench.start(sequence(tool("grant", "set", timeout_seconds=5, retry=retry), **REVOKE), work=False)
        slow = bench.claim()
        bench.advance(5)
        assert (bench.statuses(run), len(bench.run(run).steps), children(bench, run)) == ({"grant": "success"}, 1, [])
        assert not steps.finish(bench.engine, slow, steps.Outcome({"token": 7})).recorded
        assert bench.run(child(bench, run)).input["ended"]["late"] == {"grant": {"token": 7}}
        assert (bench.run(run).state, len(bench.run(run).steps)) == ({}, 1)

    def test_it_waits_for_a_step_that_outlives_a_failure(self, bench):
        run = bench.start(flow([put("grant"), put("other")], **REVOKE), work=False)
        granting = bench.claim("grant")
        finish(bench, bench.claim("other"), error="Down")
        assert children(bench, run) == []
        finish(bench, granting, {"token": 7})
        assert bench.run(child(bench, run)).input["ended"]["late"] == {"grant": {"token": 7}}

    def test_it_waits_for_a_step_that_a_loop_superseded(self, bench):
        wiring = [*line("start", "grant"), *line("start", "review"), edge("review", "start", "rejected", 1)]
        run = bench.start(
            flow([{"id": "start", "type": "trigger"}, put("grant"), gate()], wiring, **REVOKE), work=False
        )
        superseded = bench.claim()
        bench.decide(run, "reject", node_id="review")
        bench.decide(run)
        assert (bench.run(run).status, children(bench, run)) == ("success", [])
        finish(bench, superseded)
        assert len(children(bench, run)) == 1

    def test_it_waits_for_a_grandchilds_step_and_then_for_the_childs_clean_up(self, bench):
        middle = inline(call(inline(put("grant"))), **cleaned_by(inline(gate())))
        run = bench.start(sequence(call(middle), **REVOKE), work=False)
        granting, middle = bench.claim(), child(bench, run)
        cancel(bench, run)
        assert (len(children(bench, run)), len(children(bench, middle))) == (1, 1)
        finish(bench, granting)
        assert (len(children(bench, run)), len(children(bench, middle))) == (1, 2)
        bench.decide(children(bench, middle)[1])
        assert statuses(bench, children(bench, run)) == ["cancelled", "success"]

    def test_a_cancellation_above_stops_neither_it_nor_its_children(self, bench):
        middle = inline(put("work"), **cleaned_by(inline(call(inline(gate(), put("revoke"))))))
        run = bench.start(sequence(call(middle), gate()))
        cancel(bench, run)
        clean_up = child(bench, child(bench, run))
        bench.decide(child(bench, clean_up))
        assert bench.run(clean_up).outcome == "success"

    def test_a_full_state_does_not_keep_it_from_running(self, bench, monkeypatch):
        monkeypatch.setattr(limits, "STATE_BYTES", 1_000)
        run = bench.start(sequence(put("a"), **cleaned_by(inline(put("revoke", done=True)))), {"big": "x" * 980})
        assert bench.run(child(bench, run)).output["done"]

    def test_a_run_does_not_start_without_its_clean_up(self, bench):
        with pytest.raises(InvalidRequest, match="no such workflow"):
            bench.start(sequence(put("grant"), **cleaned_by("revoke")))

    def test_a_workflow_that_cleans_up_with_itself_comes_to_an_end(self, bench):
        run, depth = bench.start(sequence({"id": "a", "type": "trigger"}, **cleaned_by("flow"))), 0
        while found := children(bench, run):
            run, depth = found[0], depth + 1
        assert (depth, bench.run(run).status) == (21, "failed")

    def test_it_prevents_a_resume(self, bench):
        run = bench.start(sequence(gate(), **REVOKE))
        bench.decide(run, "reject")
        with pytest.raises(Conflict, match="resume_after_finally"):
            runs.resume(bench.engine, bench.admin, run)

    def test_where_a_resume_is_allowed_it_waits_for_the_clean_up_of_each_end(self, bench):
        document = flow([put("grant"), put("work")], **cleaned_by(inline(gate()), resume_after_finally=True))
        run = bench.start(document, work=False)
        granting = bench.claim("grant")
        finish(bench, bench.claim("work"), error="Down")
        runs.resume(bench.engine, bench.admin, run)
        finish(bench, granting)
        assert (bench.run(run).status, bench.broker.messages) == ("pending", [])
        bench.decide(child(bench, run))
        assert [bench.run(each).input["ended"]["status"] for each in children(bench, run)] == ["failed", "success"]

    def test_a_run_that_is_cancelled_before_its_resume_takes_effect_is_not_cleaned_up_twice(self, bench):
        run = bench.start(sequence(gate(), **cleaned_by(inline(gate()), resume_after_finally=True)))
        bench.decide(run, "reject")
        runs.resume(bench.engine, bench.admin, run)
        cancel(bench, run)
        bench.decide(child(bench, run))
        assert statuses(bench, [run, *children(bench, run)]) == ["cancelled", "success"]


class TestTurns:
    def test_runs_begin_in_order_and_every_end_frees_a_turn(self, bench):
        deploy = bench.save(sequence(gate(), **ONE_AT_A_TIME))
        queue = [bench.start(deploy, LIVE) for _ in range(5)]
        assert bench.run(bench.start(deploy, {"env": "test"})).status == "paused"
        assert (statuses(bench, queue), bench.run(queue[1]).steps) == (["paused", *["pending"] * 4], [])
        cancel(bench, queue[2])
        bench.decide(queue[0], "reject")
        runs.resume(bench.engine, bench.admin, queue[0])
        assert statuses(bench, queue) == ["pending", "paused", "cancelled", "pending", "pending"]
        cancel(bench, queue[1])
        bench.decide(queue[3])
        assert statuses(bench, queue) == ["pending", "cancelled", "cancelled", "success", "paused"]
        bench.decide(queue[4])
        assert bench.run(queue[0]).status == "paused"

    def test_keys_are_compared_as_text_and_must_be_there(self, bench):
        deploy = bench.save(sequence(gate(), concurrency={"key": "{env}", "limit": 2}))
        assert statuses(bench, [bench.start(deploy, {"env": env}) for env in (7, "7", 7)]) == [
            *["paused"] * 2,
            "pending",
        ]
        with pytest.raises(InvalidRequest, match="concurrency key"):
            bench.start(deploy)

    def test_a_turn_is_held_until_no_step_executes_and_the_clean_up_has_ended(self, bench):
        deploy = bench.save(sequence(put("deploy"), **ONE_AT_A_TIME, **cleaned_by(inline(gate()))))
        first, second = (bench.start(deploy, LIVE, work=False) for _ in range(2))
        deploying = bench.claim()
        cancel(bench, first)
        assert bench.run(second).steps == []
        finish(bench, deploying)
        assert bench.run(second).steps == []
        bench.decide(child(bench, first), "reject")
        assert bench.run(second).status == "success"

    def test_a_turn_that_reaches_a_cancelled_run_passes_on(self, bench):
        deploy = bench.save(sequence(gate(), **ONE_AT_A_TIME))
        with commands_lost():
            queue = [bench.start(deploy, LIVE) for _ in range(3)]
            cancel(bench, queue[0])
        bench.advance(1)
        assert statuses(bench, queue) == ["cancelled", "paused", "pending"]

    def test_racing_starts_get_no_more_turns_than_the_limit(self, bench):
        deploy = bench.save(sequence(gate(), concurrency={"limit": 2}))
        with ThreadPoolExecutor(6) as pool:
            started = list(pool.map(lambda _: bench.start(deploy), range(18)))
        bench.advance(1)
        assert sorted(statuses(bench, started)) == ["paused"] * 2 + ["pending"] * 16

    def test_replace_waiting_replaces_a_run_that_waits_for_its_turn_or_for_a_paused_child(self, bench):
        document = sequence(put("build"), call(inline(gate())), replace_waiting="{env}", **ONE_AT_A_TIME)
        queue = [bench.start(document, LIVE, work=False) for _ in range(3)]
        assert statuses(bench, queue) == ["pending", "cancelled", "pending"]
        bench.work()
        assert statuses(bench, queue) == ["cancelled", "cancelled", "paused"]

    def test_a_child_replaces_the_waiting_runs_of_its_workflow(self, bench):
        earlier = bench.start(sequence(gate(), name="Review", replace_waiting="{env}"), LIVE)
        run = bench.start(sequence(call("review", input=LIVE)))
        assert (bench.run(earlier).status, bench.run(earlier).replaced_by) == ("cancelled", child(bench, run))

    def test_a_child_that_would_wait_for_its_ancestors_turn_fails_and_frees_it(self, bench):
        document = sequence(gate(), call(inline(call("flow", input=LIVE))), **ONE_AT_A_TIME)
        first, second = (bench.start(document, LIVE) for _ in range(2))
        bench.decide(first)
        assert "its own ancestor holds" in bench.run(first).error
        assert bench.run(second).status == "paused"

    def test_a_resumed_child_waits_for_its_parents_turn(self, bench):
        deploy = bench.save(sequence(call(inline(gate())), **ONE_AT_A_TIME))
        first, second = (bench.start(deploy, LIVE) for _ in range(2))
        bench.decide(child(bench, first), "reject")
        runs.resume(bench.engine, bench.admin, child(bench, first))
        assert statuses(bench, [first, child(bench, first), second]) == ["pending", "pending", "paused"]
        bench.decide(child(bench, second))
        assert statuses(bench, [first, child(bench, first)]) == ["paused", "paused"]
