"""Real processes, on each broker. A test that hurts a worker brings its own, on a queue of its own."""

import json
import signal
import time
import uuid

import kombu
import psutil
import psycopg
import pytest
from celery import Celery

from support import witness
from support.flows import edge, flow, gate, line, node, put, sequence, tool
from support.servers.fleets import Fleet
from support.simulations.promise import celery_task
from support.waiting import wait_until

LEASE = 3


@pytest.fixture(scope="module", params=["redis", pytest.param("rabbitmq", marks=pytest.mark.slow)])
def shared_fleet(request, tmp_path_factory):
    """Two beats, and one worker slot on the default queue."""
    directory = tmp_path_factory.mktemp(request.param)
    with Fleet(directory, request.param, env=witness.environment(directory)) as fleet:
        fleet.spawn("beat")
        fleet.spawn("worker", "--concurrency", "1")
        fleet.beat()
        yield fleet


@pytest.fixture
def fleet(shared_fleet):
    standing = len(shared_fleet.processes)
    yield shared_fleet
    for process in shared_fleet.processes[standing:]:
        process.kill()
    print(shared_fleet.logs())  # Shown if the test failed.


@pytest.fixture
def queue():
    return f"queue-{uuid.uuid4().hex[:8]}"


def step(node_id, queue="orchestrator", until=None, **config):
    return tool(node_id, "witness", {"until": until and str(until)}, queue=queue, **config)


def start(fleet, document):
    workflow_id = fleet.api.call("POST", "/api/workflows", document)["id"]
    return fleet.api.call("POST", f"/api/workflows/{workflow_id}/runs", {})["id"]


def approve(fleet, run_id):
    return fleet.api.call("POST", f"/api/runs/{run_id}/approve", {"approved": True})


def executions(fleet, run_id, at_least=0):
    def found():
        return [each for each in witness.executions(fleet.directory) if each.run_id == run_id]

    wait_until(lambda: len(found()) >= at_least, f"{at_least} executions")
    return found()


def attempts(fleet, run_id):
    return [(each.node_id, each.attempt) for each in executions(fleet, run_id)]


def steps(fleet, run_id):
    return {each["node_id"]: each for each in fleet.api.call("GET", f"/api/runs/{run_id}")["steps"]}


def kinds(fleet, run_id):
    return [event["kind"] for event in fleet.api.call("GET", f"/api/runs/{run_id}/events")["items"]]


def test_a_killed_workers_step_runs_again_with_the_same_key_and_no_earlier_step_does(fleet, queue, tmp_path):
    worker = fleet.worker("--queues", queue, "--concurrency", "1")
    run_id = start(fleet, sequence(step("before", queue), gate(), step("cut", queue, tmp_path / "ATTEMPT")))
    fleet.api.wait(run_id, "paused")
    approve(fleet, run_id)
    executions(fleet, run_id, 2)
    worker.kill()
    (tmp_path / "2").touch()
    worker.start()

    fleet.api.wait(run_id, "success")
    _, first, second = executions(fleet, run_id)
    assert attempts(fleet, run_id) == [("before", 1), ("cut", 1), ("cut", 2)]
    assert first.key == second.key
    assert kinds(fleet, run_id).count("step_succeeded") == 2


def test_a_frozen_worker_that_wakes_after_its_lease_records_nothing(fleet, queue, tmp_path):
    frozen = fleet.worker("--queues", f"{queue},{queue}-own", "--concurrency", "1")
    run_id = start(fleet, sequence(step("pay", queue, tmp_path / "ATTEMPT")))
    executions(fleet, run_id, 1)
    frozen.signal(signal.SIGSTOP)
    fleet.worker("--queues", queue, "--concurrency", "1")
    executions(fleet, run_id, 2)

    (tmp_path / "1").touch()
    frozen.signal(signal.SIGCONT)
    fleet.api.run(sequence(step("next", f"{queue}-own")), until="success")  # Its one slot is free again.
    assert steps(fleet, run_id)["pay"]["status"] == "running"

    (tmp_path / "2").touch()
    assert fleet.api.wait(run_id, "success")["state"]["pay"][0] == 2


def test_sigterm_finishes_the_running_step_and_hands_back_the_rest(fleet, queue, tmp_path):
    worker = fleet.worker("--queues", queue, "--concurrency", "1", "--prefetch", "4")
    running = start(fleet, sequence(step("slow", queue, tmp_path / "go"), step("next", queue)))
    executions(fleet, running, 1)
    prefetched = start(fleet, sequence(step("held", queue)))
    worker.popen.terminate()
    successor = fleet.worker("--queues", queue, "--concurrency", "1")
    fleet.api.wait(prefetched, "success")
    assert worker.alive

    (tmp_path / "go").touch()
    assert worker.popen.wait(60) == 0
    fleet.api.wait(running, "success")
    assert attempts(fleet, running) == [("slow", 1), ("next", 1)]
    assert [each.worker for each in executions(fleet, running)] == [worker.popen.pid, successor.popen.pid]


def sent_task(fleet, queue):
    """Starts a run of one `celery_task`. Returns its id, and a function that answers the task as its app would."""
    run_id = start(fleet, sequence(celery_task("call", queue=queue)))
    with kombu.Connection(fleet.broker.url) as connection:
        tasks = kombu.Queue(queue).bind(connection.default_channel)
        tasks.declare()
        [callback] = json.loads(wait_until(lambda: tasks.get(no_ack=True)).body)[2]["callbacks"]

    def answer(result):
        with Celery(broker=fleet.broker.url, set_as_current=False) as app:
            app.signature(callback).delay(result)

    return run_id, answer


def test_a_tasks_result_waits_for_no_slow_step_and_outlives_the_worker_that_holds_it(fleet, queue, tmp_path):
    (first, answer_first), (second, answer_second) = sent_task(fleet, queue), sent_task(fleet, queue)
    busy = start(fleet, sequence(step("busy", until=tmp_path / "go")))
    executions(fleet, busy, 1)
    answer_first("first")
    fleet.api.wait(first, "success")

    [worker] = [each for each in fleet.processes if each.argv[1:] == ["worker", "--concurrency", "1"]]
    with psycopg.connect(fleet.postgres.url) as locker:
        locker.execute("LOCK TABLE runs")  # The worker takes the message, and can read nothing of its run.
        answer_second("second")
        waiting = "FROM pg_locks WHERE relation = 'runs'::regclass AND NOT granted"
        wait_until(lambda: locker.execute(f"SELECT 1 {waiting}").fetchall())
        worker.kill()
    (tmp_path / "go").touch()
    worker.start()
    assert fleet.api.wait(second, "success")["output"] == {"call": "second"}
    fleet.api.wait(busy, "success")


def test_a_locked_run_holds_up_no_other_runs_result_or_deadline(fleet, queue):
    (locked, answer_locked), (free, answer_free) = sent_task(fleet, queue), sent_task(fleet, queue)
    timed = sequence(gate(deadline_seconds=1, on_timeout="auto_approve"))
    with psycopg.connect(fleet.postgres.url) as outsider:
        locked_deadline = start(fleet, timed)
        outsider.execute("SELECT 1 FROM runs WHERE id IN (%s, %s) FOR UPDATE", [locked, locked_deadline])
        answer_locked(1)
        answer_free(2)
        for run_id in (free, start(fleet, timed)):
            fleet.api.wait(run_id, "success")
    for run_id in (locked, locked_deadline):
        fleet.api.wait(run_id, "success")


def test_a_step_waits_for_a_worker_of_its_queue(fleet, queue):
    run_id = start(fleet, flow([step("special", queue), step("plain")]))
    wait_until(lambda: steps(fleet, run_id)["plain"]["status"] == "success")
    assert steps(fleet, run_id)["special"]["status"] == "queued"
    worker = fleet.worker("--queues", queue, "--concurrency", "1")
    fleet.api.wait(run_id, "success")
    assert {each.node_id for each in executions(fleet, run_id) if each.worker == worker.popen.pid} == {"special"}


def test_two_beats_fire_each_rung_once(fleet):
    rungs = [{"after_seconds": 0.3, "action": "remind"}, {"after_seconds": 0.6, "action": "escalate"}]
    timed = gate(
        reminders=rungs,
        fallback_approvers=[{"type": "user", "value": "admin"}],
        deadline_seconds=1,
        on_timeout="auto_approve",
    )
    for run_id in [start(fleet, sequence(timed, put("after"))) for _ in range(20)]:
        fleet.api.wait(run_id, "success")
        ladder = [kind for kind in kinds(fleet, run_id) if kind.startswith("gate_")]
        assert ladder == ["gate_opened", "gate_reminded", "gate_escalated", "gate_timed_out", "gate_resolved"]


def test_a_hundred_parked_runs_leave_the_one_slot_free(fleet):
    workflow_id = fleet.api.call("POST", "/api/workflows", sequence(put("a"), gate(), name="Parked"))["id"]
    for _ in range(100):
        fleet.api.call("POST", f"/api/workflows/{workflow_id}/runs", {})
    parked = f"/api/runs?workflow_id={workflow_id}&status=paused&limit=100"
    wait_until(lambda: len(fleet.api.call("GET", parked)["items"]) == 100)
    assert fleet.api.run(sequence(put("a", done=True)), until="success")["output"] == {"done": True}


def test_handoff_skips_the_broker_but_no_gate_queue_or_retry(fleet, queue):
    worker = fleet.worker("--queues", queue, "--concurrency", "1", "--handoff")
    flaky = tool("flaky", "witness", {"failures": 1}, queue=queue, retry={"max_attempts": 2, "backoff_seconds": 0.1})
    run_id = start(fleet, sequence(step("a", queue), flaky, step("elsewhere"), gate(), step("behind", queue)))
    fleet.api.wait(run_id, "paused")
    assert attempts(fleet, run_id) == [("a", 1), ("flaky", 1), ("flaky", 2), ("elsewhere", 1)]
    assert [each.worker == worker.popen.pid for each in executions(fleet, run_id)] == [True, True, True, False]

    # Only a claim made in the command that finished its predecessor has that very time.
    def handed_off():
        first, second = fleet.api.run(sequence(step("a", queue), step("b", queue)), until="success")["steps"]
        return second["started_at"] == first["finished_at"]

    wait_until(handed_off)


def test_handoff_lets_other_runs_past_an_endless_one(fleet, queue):
    fleet.worker("--queues", queue, "--concurrency", "1", "--handoff")
    again = [*line("work", "more"), edge("more", "work", "true", 1000)]
    slow = tool("work", "witness", {"seconds": 0.1}, queue=queue)
    endless = start(fleet, flow([slow, node("more", "condition", expression="true")], again, name="Endless"))
    executions(fleet, endless, 1)
    fleet.api.run(sequence(step("short", queue)), until="success")
    assert fleet.api.call("POST", f"/api/runs/{endless}/cancel")["status"] == "cancelled"


def test_a_branch_that_hangs_in_a_wide_fan_out_holds_up_no_other_and_each_runs_once(fleet, queue, tmp_path):
    fleet.worker("--queues", queue, "--concurrency", "2")
    go_on = tmp_path / "go-on"
    params = [{"until": str(go_on)} if number == 1 else {} for number in range(64)]
    branches = [tool(f"b{number}", "witness", each, queue=queue) for number, each in enumerate(params)]
    document = flow([*branches, tool("join", "set", queue=queue)], [edge(each["id"], "join") for each in branches])
    run_id = fleet.api.run(document, until="running")["id"]

    def unfinished():
        return [each["node_id"] for each in fleet.api.call("GET", f"/api/runs/{run_id}")["steps"] if not each["output"]]

    wait_until(lambda: unfinished() == ["b1"], fleet.logs)
    go_on.touch()
    fleet.api.wait(run_id, "success")
    assert sorted(attempts(fleet, run_id)) == sorted((each["id"], 1) for each in branches)


def test_a_worker_that_is_asked_to_stop_takes_no_successor(fleet, queue):
    worker = fleet.worker("--queues", queue, "--concurrency", "1")
    stop = tool("stop", "stop_the_worker", queue=queue)
    run_id = fleet.api.run(sequence(stop, tool("next", "witness", queue=queue), put("end")), until="running")["id"]
    assert worker.popen.wait(60) in (0, -signal.SIGTERM)
    assert attempts(fleet, run_id) == [("stop", 1)]


class TestToolsThatMisbehave:
    @pytest.fixture(scope="class")
    @classmethod
    def runs(cls, shared_fleet):
        """They mostly wait, so they all start at once."""
        tools = {
            "crashes once": ("crash", {"times": 1}, {}),
            "always crashes": ("crash", {"times": 99}, {"max_recoveries": 1}),
            "holds the lock": ("hold_the_lock", {"seconds": 2 * LEASE + 1}, {}),
            "overruns": ("witness", {"seconds": 600}, {"timeout_seconds": 2}),
            "never stops": ("never_stop", {}, {"timeout_seconds": 2}),
        }
        shared_fleet.worker("--queues", "unruly", "--concurrency", "6")
        return {
            case: start(shared_fleet, sequence(tool("it", name, params, queue="unruly", **config)))
            for case, (name, params, config) in tools.items()
        }

    def test_a_crashed_pool_child_is_recovered(self, runs, fleet):
        fleet.api.wait(runs["crashes once"], "success")
        assert attempts(fleet, runs["crashes once"]) == [("it", 1), ("it", 2)]

    def test_a_step_that_always_crashes_does_not_loop(self, runs, fleet):
        assert "worker was lost" in fleet.api.wait(runs["always crashes"], "failed")["error"]
        assert len(executions(fleet, runs["always crashes"])) == 2

    def test_a_tool_that_holds_the_interpreter_lock_keeps_its_lease(self, runs, fleet):
        fleet.api.wait(runs["holds the lock"], "success")
        assert attempts(fleet, runs["holds the lock"]) == [("it", 1)]

    def test_a_tool_that_overruns_fails_once(self, runs, fleet):
        fleet.api.wait(runs["overruns"], "failed")
        assert kinds(fleet, runs["overruns"]) == ["run_started", "step_failed", "run_failed"]

    def test_a_tool_that_ignores_its_timeout_is_killed(self, runs, fleet):
        assert "Timed out after 2 seconds" in fleet.api.wait(runs["never stops"], "failed")["error"]
        (execution,) = executions(fleet, runs["never stops"])
        wait_until(lambda: not psutil.pid_exists(execution.pid), "the pool's child to be killed")


def test_a_database_restart_repeats_no_step_and_loses_no_result(fleet, queue, tmp_path):
    fleet.worker("--queues", queue, "--concurrency", "2")
    ending, lasting = (start(fleet, sequence(step("it", queue, tmp_path / name))) for name in ("ending", "lasting"))
    parked = fleet.api.run(sequence(gate(), put("after")))["id"]
    for run_id in (ending, lasting):
        executions(fleet, run_id, 1)

    fleet.postgres.kill()
    try:
        (tmp_path / "ending").touch()
        refused = fleet.api.http.post(f"/api/runs/{parked}/approve", json={"approved": True})
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "unavailable")
        time.sleep(LEASE + 1)  # The fault itself: an outage that outlasts every lease.
    finally:
        fleet.postgres.start()
    wait_until(lambda: fleet.api.http.get("/readyz").is_success)

    approve(fleet, parked)
    fleet.api.wait(parked, "success")
    fleet.api.run(sequence(node("ticks", "delay", seconds=0.3)), until="success")
    (tmp_path / "lasting").touch()
    for run_id in (ending, lasting):
        fleet.api.wait(run_id, "success")
        assert attempts(fleet, run_id) == [("it", 1)]


def test_a_frozen_broker_refuses_no_start_or_decision(fleet):
    parked = fleet.api.run(sequence(gate(), step("after")))["id"]
    fleet.broker.signal(signal.SIGSTOP)
    try:
        assert approve(fleet, parked)["status"] == "pending"
        started = [start(fleet, sequence(step("only"))) for _ in range(10)]
    finally:
        fleet.broker.signal(signal.SIGCONT)
    for run_id in [parked, *started]:
        fleet.api.wait(run_id, "success")
        assert len(executions(fleet, run_id)) == 1


def test_a_wiped_broker_loses_nothing(fleet, tmp_path):
    parked = fleet.api.run(sequence(gate(), step("after")))["id"]
    running = start(fleet, sequence(step("busy", until=tmp_path / "go")))
    executions(fleet, running, 1)
    backlog = [start(fleet, sequence(step("queued"))) for _ in range(5)]
    fleet.broker.kill()
    try:
        approve(fleet, parked)
    finally:
        fleet.broker.start()
    fleet.api.run(sequence(node("ticks", "delay", seconds=0.3)), until="success")

    (tmp_path / "go").touch()
    for run_id in [parked, running, *backlog]:
        fleet.api.wait(run_id, "success")
        assert len(executions(fleet, run_id)) == 1
