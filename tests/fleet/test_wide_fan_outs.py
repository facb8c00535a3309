"""Batches and hand-off on real workers with their default flags, on each broker."""

import signal

import pytest

from support import witness
from support.fleets import Fleet
from support.flows import edge, flow, put, sequence, tool
from support.waiting import wait_until

WIDTH = 64


@pytest.fixture(scope="module", params=["redis", "rabbitmq"])
def fleet(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    with Fleet(directory, request.param, env=witness.environment(directory)) as fleet:
        fleet.spawn("beat")
        yield fleet


def executed(fleet, run_id):
    return sorted((each.node_id, each.attempt) for each in witness.executions(fleet.directory) if each.run_id == run_id)


def test_a_branch_that_hangs_holds_up_no_other_and_each_runs_once(fleet, tmp_path):
    fleet.worker("--queues", "wide", "--concurrency", "2")
    go_on = tmp_path / "go-on"
    params = [{"until": str(go_on)} if number == 1 else {} for number in range(WIDTH)]
    branches = [tool(f"b{number}", "witness", each, queue="wide") for number, each in enumerate(params)]
    document = flow([*branches, tool("join", "set", queue="wide")], [edge(each["id"], "join") for each in branches])
    run_id = fleet.api.run(document, until="running")["id"]

    def unfinished():
        return [each["node_id"] for each in fleet.api.call("GET", f"/api/runs/{run_id}")["steps"] if not each["output"]]

    wait_until(lambda: unfinished() == ["b1"], fleet.logs)
    go_on.touch()
    fleet.api.wait(run_id, "success")
    assert executed(fleet, run_id) == sorted((each["id"], 1) for each in branches)


def test_a_worker_that_is_asked_to_stop_takes_no_successor(fleet):
    worker = fleet.worker("--queues", "leaving", "--concurrency", "1")
    stop = tool("stop", "stop_the_worker", queue="leaving")
    run_id = fleet.api.run(sequence(stop, tool("next", "witness", queue="leaving"), put("end")), until="running")["id"]
    assert worker.popen.wait(60) in (0, -signal.SIGTERM)
    assert executed(fleet, run_id) == [("stop", 1)]
