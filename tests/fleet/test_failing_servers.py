"""Servers that fail without going away: a silent proxy, a full Redis and a full disk."""

import os
import subprocess

import pytest
import redis

from orchestrator.cli import doctor
from orchestrator.engine import liveness
from orchestrator.store.monitoring import gauges
from support import witness
from support.flows import gate, put, sequence, tool
from support.servers.fleets import Fleet
from support.servers.proxies import StallingProxy
from support.waiting import wait_until


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Its worker and beat reach the database through a proxy."""
    directory = tmp_path_factory.mktemp("failing")
    with Fleet(directory, env=witness.environment(directory)) as fleet, StallingProxy(fleet.postgres.url) as proxy:
        env = {"ORCHESTRATOR_DATABASE_URL": proxy.url, "ORCHESTRATOR_DATABASE_TIMEOUT_SECONDS": "2"}
        fleet.proxy = proxy
        fleet.spawn("beat", env=env)
        fleet.worker("--concurrency", "1", env=env)
        run_a_step_and_a_deadline(fleet)
        yield fleet


@pytest.fixture
def examine(fleet, monkeypatch):
    for name in ("ORCHESTRATOR_DATABASE_URL", "ORCHESTRATOR_BROKER_URL"):
        monkeypatch.setenv(name, fleet.env[name])
    return lambda alive=None: {(each.check, each.status): each.message for each in doctor.examine(alive)}


def run_a_step_and_a_deadline(fleet):
    fleet.api.run(sequence(put("a"), gate(deadline_seconds=0.1, on_timeout="auto_approve")), until="success")


def test_processes_replace_connections_that_a_proxy_has_stopped_forwarding_and_say_so(fleet):
    fleet.proxy.stall()
    run_a_step_and_a_deadline(fleet)
    for process in fleet.processes:
        assert "no answer in 2 s" in process.output()


def test_a_process_that_answers_but_cannot_reach_its_database_is_not_alive(fleet, examine):
    def alive(status):
        return all((kind, status) in examine(kind) for kind in ("worker", "beat"))

    def age_the_notes():
        with fleet.engine.database.connect() as connection:
            connection.execute(gauges.gauges.update().values(value=0).where(gauges.gauges.c.name.like("progress:%")))

    wait_until(lambda: alive("ok"))
    fleet.proxy.silent = True
    fleet.proxy.stall()
    try:
        wait_until(lambda: age_the_notes() or alive("fault"))
        assert "no progress" in examine("beat")["beat", "fault"]
    finally:
        fleet.proxy.silent = False
    wait_until(lambda: alive("ok"), fleet.logs)


def test_a_note_of_progress_lasts_half_a_minute(bench):
    assert liveness.is_progressing(bench.engine, "timers") is None
    liveness.Progress(bench.engine, "timers", 1).note()
    bench.now += 31
    assert liveness.is_progressing(bench.engine, "timers") is True
    bench.now += 1
    assert liveness.is_progressing(bench.engine, "timers") is False


def test_workers_and_beat_reconnect_to_a_full_redis_and_drain_it(fleet, examine, tmp_path):
    busy = fleet.api.run(sequence(tool("busy", "witness", {"until": str(tmp_path / "go")})), until="running")
    backlog = [fleet.api.run(sequence(put("a")), until="pending") for _ in range(4)]
    with redis.from_url(fleet.broker.url) as client:
        client.config_set("maxmemory", 1)
        try:
            client.client_kill_filter(_type="normal")
            assert "maxmemory" in examine()["broker", "fault"]
            (tmp_path / "go").touch()
            # The worker may have lost the message that it had fetched ahead, and the sweep cannot send it yet.
            for run in (busy, backlog[-1]):
                fleet.api.wait(run["id"], "success")
        finally:
            client.config_set("maxmemory", 0)
    run_a_step_and_a_deadline(fleet)
    for run in backlog:
        fleet.api.wait(run["id"], "success")
    assert all(process.alive for process in fleet.processes)


def test_a_worker_that_dies_exits_with_1(fleet):
    with redis.from_url(fleet.broker.url) as client:
        client.lpush("doomed", "This is not JSON, which kombu does not survive")
    worker = fleet.spawn("worker", "--queues", "doomed", "--concurrency", 1)
    assert worker.popen.wait(60) == 1
    assert "Unrecoverable error" in worker.output()


def test_doctor_finds_a_database_that_cannot_grow(fleet, examine):
    def limit_files(size):
        """For the sessions that begin from now on. Only the server's own user may change it."""
        owner = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        subprocess.run(["prlimit", f"--pid={fleet.postgres.popen.pid}", f"--fsize={size}:"], check=True, **owner)

    assert ("database", "ok") in examine()
    limit_files(2**20)
    try:
        assert "takes no writes: could not extend file" in examine()["database", "fault"]
    finally:
        limit_files("unlimited")
