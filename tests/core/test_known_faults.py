"""Kinds of fault that approval systems are known for, on the real engine and both databases."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from orchestrator.beat import lost_work, timers
from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import decisions, runs, steps
from orchestrator.engine.engine import Engine
from orchestrator.errors import AmbiguousGate, GateClosed, NotEligible, OrchestratorError
from support.flows import condition, edge, flow, gate, line, node, put, roles, sequence

REMIND = [{"after_seconds": 10, "action": "remind"}]


def history(bench, run_id, node_id):
    return [step.status for step in bench.run(run_id).steps if step.node_id == node_id]


def at_once(*commands):
    """Each command's result or refusal."""
    barrier = Barrier(len(commands))

    def call(command):
        barrier.wait(60)
        try:
            return command()
        except OrchestratorError as refusal:
            return refusal

    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(call, commands))


def deciding(bench, run_id, operation, **fields):
    return lambda: decisions.decide(bench.engine, bench.admin, run_id, Decision(operation, **fields))


def restart(bench):
    """Only the database is left."""
    bench.broker.messages.clear()
    bench.engine = Engine(bench.engine.database, bench.broker, bench.engine.settings, clock=lambda: bench.now)
    bench.now += 1
    lost_work.restart(bench.engine)
    bench.work()


def test_one_answer_does_not_release_two_branches(bench):
    run_id = bench.start(flow([gate("a"), gate("b")]))
    with pytest.raises(AmbiguousGate):
        bench.decide(run_id)
    bench.decide(run_id, node_id="a")
    assert bench.statuses(run_id) == {"a": "success", "b": "waiting"}


def test_racing_parallel_approvals_do_not_leave_the_run_paused(bench):
    run_id = bench.start(
        flow([gate("a"), put("after"), gate("b"), put("join")], [*line("a", "after", "join"), edge("b", "join")])
    )
    deciding(bench, run_id, "approve", node_id="a")()
    claim = bench.claim("after")
    at_once(lambda: steps.finish(bench.engine, claim, steps.Outcome()), deciding(bench, run_id, "approve", node_id="b"))
    bench.work()
    assert (bench.run(run_id).status, history(bench, run_id, "join")) == ("success", ["success"])


@pytest.mark.parametrize("left", [True, False])
def test_a_join_after_an_untaken_branch_runs(bench, left):
    edges = [edge("pick", "a", "true"), edge("pick", "b", "false"), edge("a", "join"), edge("b", "join")]
    run_id = bench.start(flow([condition("pick", "left"), put("a"), put("b"), put("join")], edges), {"left": left})
    assert history(bench, run_id, "join") == ["success"]


def test_a_join_does_not_run_twice(bench):
    nodes = [put("short"), put("a"), gate(), put("b"), put("join")]
    run_id = bench.start(flow(nodes, [edge("short", "join"), *line("a", "review", "b", "join")]))
    assert history(bench, run_id, "join") == []
    bench.decide(run_id)
    assert history(bench, run_id, "join") == ["success"]


def test_resuming_does_not_run_earlier_steps_again(bench):
    run_id = bench.start(sequence(put("a"), gate("first"), put("b"), gate("second")))
    for _ in range(2):
        restart(bench)
        bench.decide(run_id)
    assert [(step.node_id, step.attempts) for step in bench.run(run_id).steps if step.attempts] == [("a", 1), ("b", 1)]
    assert bench.run(run_id).status == "success"


@pytest.mark.parametrize("field", ["activation_id", "idempotency_key"])
def test_one_approval_does_not_pass_every_round_of_a_loop(bench, field):
    run_id = bench.start(sequence(gate(), condition("again", "true"), edges=[edge("again", "review", "true", 3)]))
    first = {field: bench.run(run_id).pending_gate.activation_id}
    bench.decide(run_id, **first)
    assert bench.decide(run_id, **first).idempotent
    assert history(bench, run_id, "review") == ["success", "waiting"]


def test_two_decisions_do_not_both_win(bench):
    run_id = bench.start(flow([gate()]))
    here = {"activation_id": bench.run(run_id).pending_gate.activation_id}
    yes, no = at_once(deciding(bench, run_id, "approve", **here), deciding(bench, run_id, "reject", **here))
    loser, told = (no, "passed") if bench.run(run_id).status == "success" else (yes, "rejected")
    assert isinstance(loser, GateClosed) and told in loser.message
    assert len(bench.events(run_id, "gate_voted")) == 1


@pytest.mark.parametrize("beat_is_late", [True, False])
@pytest.mark.parametrize(("after", "status"), [(59.999, "success"), (60, "failed"), (60.001, "failed")])
def test_an_answer_near_the_deadline_has_one_outcome(bench, beat_is_late, after, status):
    run_id = bench.start(flow([gate(deadline_seconds=60, on_timeout="auto_reject")]))
    bench.now += after
    if not beat_is_late:
        bench.advance(0)
    [answer] = at_once(deciding(bench, run_id, "approve", node_id="review"))
    assert (bench.run(run_id).status, isinstance(answer, GateClosed)) == (status, status == "failed")
    bench.advance(100)
    assert len(bench.events(run_id, "gate_resolved")) == 1


def test_editing_the_workflow_does_not_strand_a_waiting_run(bench):
    run_id = bench.start(sequence(gate(), put("end", version=1)))
    bench.save(flow([put("end", version=2)]))
    restart(bench)
    bench.decide(run_id)
    assert bench.run(run_id).output["version"] == 1


def test_waiting_runs_hold_no_workers(bench):
    workflow_id = bench.save(flow([gate()]))
    for _ in range(100):
        bench.start(workflow_id, work=False)
    assert bench.broker.messages == []
    assert bench.run(bench.start(flow([put("a")]))).status == "success"


def test_a_cancelled_run_does_not_carry_on(bench):
    run_id = bench.start(sequence(gate(reminders=REMIND, deadline_seconds=60, on_timeout="auto_approve"), put("pay")))
    runs.cancel(bench.engine, bench.admin, run_id)
    with pytest.raises(GateClosed):
        bench.decide(run_id, node_id="review")
    bench.advance(100)
    assert (bench.statuses(run_id), bench.events(run_id)[-1].kind) == ({"review": "cancelled"}, "run_cancelled")


def test_an_approval_whose_message_is_lost_still_resumes_the_run(bench):
    run_id = bench.start(sequence(gate(), put("pay")))
    deciding(bench, run_id, "approve")()
    bench.broker.messages.clear()
    bench.advance(bench.engine.settings.lease_seconds)
    lost_work.resend(bench.engine, *bench.broker.markers[0])
    bench.work()
    assert bench.run(run_id).status == "success"


def test_a_reminder_is_not_sent_many_times(bench):
    run_id = bench.start(flow([gate(reminders=REMIND)]))
    bench.now += 10
    assert sum(at_once(*[lambda: timers.fire(bench.engine)] * 3)) == 1
    bench.advance(100)
    assert len(bench.events(run_id, "gate_reminded")) == 1


def test_an_edit_does_not_escape_the_policy(bench):
    lead, finance, legal = (bench.user(role, role) for role in ("lead", "finance", "legal"))
    stages = [
        {"approvers": roles("lead")},
        {"approvers": roles("finance")},
        {"approvers": roles("legal"), "when": "amount > 1000"},
    ]
    run_id = bench.start(sequence(gate(stages=stages), put("pay", paid="{amount}")), {"amount": 50})
    bench.decide(run_id, by=lead)
    bench.decide(run_id, by=finance, input={"amount": 50_000})
    for signer in (lead, finance, legal):
        assert bench.run(run_id).pending_gate.eligible == [signer.user.name]
        bench.decide(run_id, by=signer)
    assert bench.run(run_id).output["paid"] == 50_000


@pytest.mark.parametrize("way", ["directly", "by alias", "relayed", "waiving"])
def test_no_way_of_deciding_lets_the_requester_approve(bench, way):
    asker = bench.user("asker", "admin", aliases=("U1@slack",))
    run_id = bench.start(flow([gate(allow_self_approval=False)]), requested_by="asker")
    by = bench.user("chat", "bridge") if way == "relayed" else asker
    with pytest.raises(NotEligible, match="asked for this run"):
        bench.decide(
            run_id, "waive" if way == "waiving" else "approve", by=by, actor=None if way == "directly" else "u1@slack"
        )


def test_a_rejected_branch_is_not_merged(bench):
    edges = [edge("review", "merge"), edge("sibling", "merge"), edge("review", "sorry", "rejected")]
    run_id = bench.start(flow([gate(), put("sibling"), put("sorry"), node("merge", "merge")], edges))
    bench.decide(run_id, "reject")
    assert bench.statuses(run_id) == {"review": "failed", "sibling": "success", "sorry": "success", "merge": "skipped"}
