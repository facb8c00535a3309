"""Real threads, let go at the same moment. Each race is run several times."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from orchestrator.beat import lost_work, timers
from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import decisions, runs, steps, workflows
from orchestrator.errors import OrchestratorError
from support.flows import edge, flow, gate, line, node, put, roles, sequence

ROUNDS = range(8)


def race(*calls):
    """Each call's result, or its refusal's code."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        except OrchestratorError as error:
            return error.code

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def vote(bench, run_id, by, operation="approve", index=0):
    decision = Decision(operation, activation_id=bench.run(run_id).pending_gates[index].activation_id)
    return lambda: "repeat" if decisions.decide(bench.engine, by, run_id, decision)[0].idempotent else "accepted"


def finish(bench, claim):
    return lambda: steps.finish(bench.engine, claim, steps.Outcome({claim.node_id: True})).recorded


def ran(bench, run_id):
    return Counter(step.node_id for step in bench.run(run_id).steps if step.status == "success")


def test_of_an_approval_and_a_rejection_one_wins(bench):
    other = bench.user("bob", "approver")
    for _ in ROUNDS:
        run_id = bench.start(sequence(gate(), put("after")))
        approval, rejection = race(vote(bench, run_id, bench.admin), vote(bench, run_id, other, "reject"))
        bench.work()
        assert {approval, rejection} == {"accepted", "gate_closed"}
        assert bench.run(run_id).status == ("success" if approval == "accepted" else "failed")
        assert ran(bench, run_id)["after"] == (approval == "accepted")
        assert len(bench.events(run_id, "gate_voted")) == 1


def test_a_double_click_counts_once(bench):
    for _ in ROUNDS:
        run_id = bench.start(sequence(gate(), gate("second")))
        assert Counter(race(*[vote(bench, run_id, bench.admin)] * 4)) == {"accepted": 1, "repeat": 3}
        assert bench.statuses(run_id) == {"review": "success", "second": "waiting"}


def test_a_quorum_takes_just_the_votes_that_it_needs(bench):
    board = [bench.user(f"member{number}", "board") for number in range(7)]
    for _ in ROUNDS:
        run_id = bench.start(sequence(gate(approvers=roles("board"), min_approvals=4), put("after")))
        assert Counter(race(*(vote(bench, run_id, each) for each in board))) == {"accepted": 4, "gate_closed": 3}
        assert len(bench.broker.messages) == 1
        bench.work()
        assert len({event.actor for event in bench.events(run_id, "gate_voted")}) == 4


def test_a_wide_join_runs_once_with_every_branchs_output(bench):
    branches = [f"b{number}" for number in range(60)]
    document = flow([*map(put, branches), put("join")], [edge(each, "join") for each in branches])
    run_id = bench.start(document, work=False)
    messages, bench.broker.messages = bench.broker.messages, []

    def worker(name):
        """Every worker gets a copy of every message."""
        claims = (steps.claim(bench.engine, each.activation_id, name) for each in messages)
        return sum(finish(bench, claim)() for claim in claims if claim)

    assert sum(race(*(partial(worker, f"worker{number}") for number in range(6)))) == 60
    assert [each.name for each in bench.broker.messages] == ["flow/join"]
    bench.work()
    assert bench.run(run_id).output == dict.fromkeys(branches, True)
    assert [event.seq for event in bench.events(run_id)] == list(range(1, 64))


def test_a_decision_races_the_other_branchs_finish_and_the_join_needs_no_nudge(bench):
    document = flow([put("work"), gate(), put("join")], [*line("work", "join"), *line("review", "join")])
    for _ in ROUNDS:
        run_id = bench.start(document, work=False)
        assert race(finish(bench, bench.claim()), vote(bench, run_id, bench.admin)) == [True, "accepted"]
        bench.work()
        assert ran(bench, run_id) == {"work": 1, "review": 1, "join": 1}


def test_one_idempotency_key_starts_one_run(bench):
    workflow_id = bench.save(sequence(put("a")))
    for number in ROUNDS:
        start = partial(runs.start, bench.engine, bench.admin, workflow_id, {}, idempotency_key=f"key{number}")
        started = race(*[start] * 5)
        assert len({each.run_id for each in started}) == sum(each.created for each in started) == 1
    assert len(bench.broker.messages) == len(ROUNDS)


def test_of_runs_that_replace_each_other_one_is_left_waiting(bench):
    workflow_id = bench.save(sequence(gate(), replace_waiting="{pr}"))
    for number in ROUNDS:
        started = race(*[partial(runs.start, bench.engine, bench.admin, workflow_id, {"pr": number})] * 4)
        assert Counter(bench.run(each.run_id).status for each in started) == {"paused": 1, "cancelled": 3}


def test_a_cancel_that_races_a_claim_lets_nothing_be_recorded(bench):
    for _ in ROUNDS:
        run_id = bench.start(sequence(put("a"), put("b")), work=False)
        claim, _ = race(bench.claim, partial(runs.cancel, bench.engine, bench.admin, run_id))
        assert claim is None or not finish(bench, claim)()
        assert (bench.statuses(run_id), bench.broker.messages) == ({"a": "cancelled"}, [])


def test_two_tickers_fire_each_timer_once(bench):
    reminders = [{"after_seconds": 10, "action": "remind"}, {"after_seconds": 20, "action": "remind"}]
    timed = gate(reminders=reminders, deadline_seconds=30, on_timeout="auto_approve")
    document = flow([timed, node("wait", "delay", seconds=5), put("after")], [*line("review", "after")])
    run_ids = [bench.start(document) for _ in range(20)]
    bench.now += 60
    assert sum(race(*[partial(timers.fire, bench.engine)] * 3)) == 20 * 4
    assert len(bench.broker.messages) == 20
    for run_id in run_ids:
        fired = bench.events(run_id, "step_succeeded", "gate_reminded", "gate_timed_out")
        assert [each.kind for each in fired] == ["step_succeeded", "gate_reminded", "gate_reminded", "gate_timed_out"]


@pytest.mark.parametrize(
    ("seconds", "answer", "status"), [(29.9, "accepted", "success"), (30, "gate_closed", "failed")]
)
def test_a_decision_at_the_deadline_has_one_outcome_whatever_beat_does(bench, seconds, answer, status):
    for _ in ROUNDS:
        run_id = bench.start(sequence(gate(deadline_seconds=30, on_timeout="auto_reject")))
        bench.now += seconds
        assert race(vote(bench, run_id, bench.admin), partial(timers.fire, bench.engine))[0] == answer
        assert bench.run(run_id).status == status


def test_two_sweeps_recover_a_step_once(bench):
    run_ids = [bench.start(sequence(put("a")), work=False) for _ in range(20)]
    while bench.broker.messages:
        bench.claim()
    recovered = 0
    for _ in range(5):
        bench.now += 10
        recovered += sum(race(*[partial(lost_work.sweep, bench.engine)] * 3))
    assert recovered == len(bench.broker.messages) == 20
    assert {len(bench.events(run_id, "step_retried")) for run_id in run_ids} == {1}


def test_racing_saves_get_a_version_each(bench):
    saves = [partial(workflows.save, bench.engine, bench.admin, sequence(put("a", n=n))) for n in range(5)]
    assert sorted(each.version for each in race(*saves)) == [1, 2, 3, 4, 5]


def test_racing_users_cannot_share_an_alias(bench):
    for number in ROUNDS:
        added = race(*(partial(bench.user, f"{name}{number}", aliases=(f"U{number}",)) for name in "abc"))
        assert added.count("conflict") == 2
