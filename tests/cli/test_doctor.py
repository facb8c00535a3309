"""`doctor` on fleets that are wrong, and what `flower` refuses."""

import json
import signal
import socket
from contextlib import ExitStack

import pytest
import redis

from orchestrator.cli import doctor
from support.engines import Bench, empty_database, migrated_database
from support.flows import sequence, tool
from support.servers.fleets import Redis
from support.servers.processes import cli, free_port


@pytest.fixture(scope="module")
def broker():
    with ExitStack() as stack:
        yield stack.enter_context(Redis(stack))


@pytest.fixture
def examine(monkeypatch):
    monkeypatch.setattr(doctor.fleet_checks, "_DISCOVERY_SECONDS", (0, 0.05))
    monkeypatch.setattr(doctor.liveness_check, "_ANSWER_SECONDS", 0.05)

    def examine(database_url, broker_url, alive=None):
        monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", database_url)
        monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", broker_url)
        return {(each.check, each.status): f"{each.message} {each.remedy}" for each in doctor.examine(alive)}

    return examine


def test_with_no_settings_it_says_which_is_missing():
    done = cli("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], done.stderr) == (1, False, "")
    assert "ORCHESTRATOR_DATABASE_URL is not set" in report["findings"][0]["message"]


@pytest.mark.parametrize("scheme", ["redis", "amqp"])
@pytest.mark.parametrize("password", ["swordfish", "sword@fish", "sword/fish", "12/swordfish", "sword#fish", "[sword"])
def test_no_finding_quotes_a_password(examine, scheme, password):
    address = f"ada:{password}@127.0.0.1:{free_port()}/0"
    for database in (f"postgresql://{address}", f"postgresql://127.0.0.1:{free_port()}/x"):
        found = examine(database, f"{scheme}://{address}")
        assert set(found) in ({("settings", "fault")}, {("database", "fault"), ("broker", "fault")})
        assert "sword" not in str(found).replace("password", "")
        assert "fish" not in str(found)


def test_an_old_schema_and_a_frozen_broker_are_both_found(examine, broker, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor.findings, "_PATIENCE_SECONDS", 3)
    broker.signal(signal.SIGSTOP)
    try:
        with empty_database("sqlite", tmp_path) as url:
            found = examine(url, broker.url)
    finally:
        broker.signal(signal.SIGCONT)
    assert "`orchestrator db upgrade`" in found["schema", "fault"]
    assert "No answer in 3 s" in found["broker", "fault"]


def test_each_missing_process_is_named(examine, broker, tmp_path):
    with migrated_database("postgresql", tmp_path) as database, redis.Redis.from_url(broker.url) as client:
        url = database.url.render_as_string(hide_password=False)
        bench = Bench(database)
        bench.save(sequence(tool("render", "set", queue="gpu")))
        found = examine(url, broker.url)
        assert "`orchestrator worker`" in found["workers", "fault"]
        assert "flow/render" in found["queues", "warning"]
        assert "has never run" in found["beat", "fault"]
        assert ("triggers", "ok") in found

        bench.now = database.now() - 100
        bench.advance(0)
        client.lpush("orchestrator.triggers", "{}")
        found = examine(url, broker.url)
        assert "last ran 1" in found["beat", "fault"]
        assert "`orchestrator triggers`" in found["triggers", "fault"]
        for process in ("worker", "beat", "triggers"):
            assert list(examine(url, broker.url, process)) == [(process, "fault")]


@pytest.mark.parametrize(("accounts", "remedy"), [("", "only with authentication"), ("ada:", "NAME:PASSWORD")])
def test_flower_leaves_loopback_only_with_authentication(accounts, remedy):
    done = cli("flower", "--host", "0.0.0.0", env={"FLOWER_BASIC_AUTH": accounts})
    assert done.returncode == 1
    assert remedy in done.stderr


def test_flower_says_that_its_port_is_taken(broker):
    with socket.create_server(("127.0.0.1", port := free_port())):
        done = cli("flower", "--port", port, env={"ORCHESTRATOR_BROKER_URL": broker.url})
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"Port {port} is in use" in done.stderr
