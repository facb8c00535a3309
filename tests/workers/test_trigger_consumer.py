"""`orchestrator triggers` on real brokers."""

import json
import os
import shutil
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager

import amqp
import kombu
import psycopg
import pytest
import yaml
from celery import Celery

from orchestrator.broker.interface import TRIGGER_QUEUE
from orchestrator.engine import wiring
from orchestrator.errors import Unavailable
from orchestrator.settings import Settings
from orchestrator.workers import durable_queues, queue_reader, triggers
from support.docs import example, examples
from support.engines import missing
from support.flows import flow, node
from support.servers.fleets import Fleet
from support.waiting import PATIENCE, wait_until


@pytest.fixture(scope="module", params=["redis", "rabbitmq"])
def fleet(request, tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet"), request.param) as fleet:
        fleet.kind = request.param
        settings = Settings(database_url=fleet.postgres.url, broker_url=fleet.broker.url, lease_seconds=3)
        fleet.engine = wiring.build(settings)
        fleet.spawn("beat")
        yield fleet
        fleet.engine.database.close()
        wiring.celery_broker(fleet.engine).close()


@pytest.fixture
def workflow(fleet):
    """One that needs no worker."""
    return fleet.api.call("POST", "/api/workflows", flow([node("start", "trigger")], name=uuid.uuid4().hex))["id"]


@contextmanager
def consuming(fleet):
    """The command's own loop on a thread, which starts quicker than a process."""
    consumer = triggers.Consumer(fleet.engine)
    thread = threading.Thread(target=consumer.run, daemon=True)
    thread.start()
    try:
        yield consumer
    finally:
        consumer.stopping.set()
        thread.join(PATIENCE)
        assert not thread.is_alive()


def push(fleet, *messages, **properties):
    bodies = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    with kombu.Connection(fleet.broker.url, transport_options={"confirm_publish": True}) as connection:
        channel = connection.default_channel
        if fleet.kind == "redis":
            channel.client.lpush(TRIGGER_QUEUE, *bodies)
            return
        channel.queue_declare(TRIGGER_QUEUE, durable=True, auto_delete=False)
        for body in bodies:
            channel.basic_publish(amqp.Message(body, **properties), routing_key=TRIGGER_QUEUE)


def backlog(fleet):
    with durable_queues.connect(fleet.engine, TRIGGER_QUEUE) as queue:
        return queue.backlog()


def started(fleet, workflow, count):
    """The runs' inputs, oldest first, once there are that many and the queue is empty."""

    def listed():
        return fleet.api.call("GET", f"/api/runs?workflow_id={workflow}&limit=1000")["items"]

    wait_until(lambda: len(listed()) >= count and not backlog(fleet).messages, fleet.logs)
    return [fleet.api.call("GET", f"/api/runs/{each['id']}")["input"] for each in reversed(listed())]


@contextmanager
def stalled_starts(fleet):
    """No run can be stored. Yields a function that says how many consumers are trying."""
    with psycopg.connect(fleet.postgres.url) as locker:
        locker.execute("LOCK TABLE starts IN EXCLUSIVE MODE")
        waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'starts'::regclass AND NOT granted"
        yield lambda: locker.execute(waiting).fetchone()[0]


def test_celery_starts_runs_with_either_protocol_and_any_option(fleet, workflow):
    with consuming(fleet):
        for number, (protocol, options) in enumerate([(2, {}), (1, {}), (2, {"priority": 7, "compression": "gzip"})]):
            with Celery(broker=fleet.broker.url, set_as_current=False) as app:
                app.conf.task_protocol = protocol
                message, task_id = {"workflow": workflow, "input": {"n": number}}, str(uuid.uuid4())
                for _ in range(2):
                    app.send_task(
                        "orchestrator.start_run", (), message, queue=TRIGGER_QUEUE, task_id=task_id, **options
                    )
        started(fleet, workflow, 3)
    assert started(fleet, workflow, 3) == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_the_producers_in_the_docs_start_runs(fleet):
    fleet.api.call("POST", "/api/workflows", yaml.safe_load(example("celery-task-workflow")))
    program = "redis-cli" if fleet.kind == "redis" else "amqp-publish"
    [command] = [each for each in examples("trigger-on-redis", "trigger-on-rabbitmq") if each.startswith(program)]
    if not shutil.which(program):
        missing(program)
    env = os.environ | {"BROKER_URL": fleet.broker.url.removesuffix("//")}
    with consuming(fleet):
        subprocess.run([sys.executable, "-c", example("trigger-from-celery")], env=env, check=True)
        subprocess.run(["sh", "-ec", command], env=env, check=True)
        assert started(fleet, "refund", 2) == [{"order": "A-17", "amount": 40}, {"order": "A-18", "amount": 25}]


def test_any_bytes_become_a_dead_letter_and_stop_nothing(fleet, workflow):
    before = len(fleet.api.call("GET", "/api/dead-letters")["items"])
    push(fleet, b"", bytes(range(256)), b"x" * 12 * 2**20, content_encoding="no-such")
    push(fleet, {"workflow": workflow})
    with consuming(fleet):
        assert started(fleet, workflow, 1) == [{}]
    letters = fleet.api.call("GET", "/api/dead-letters")["items"]
    assert len(letters) == before + 3
    assert "limit of 8 MiB" in letters[0]["error"]


def test_a_header_that_cannot_be_decoded_blocks_nothing(fleet, workflow):
    push(fleet, {"workflow": workflow}, application_headers={b"caf\xe9": "Latin-1"})
    with consuming(fleet):
        assert started(fleet, workflow, 1) == [{}]


def test_results_and_refusals_are_answered_as_bare_json(fleet, workflow):
    with kombu.Connection(fleet.broker.url) as connection, consuming(fleet):
        channel = connection.default_channel
        # On RabbitMQ, a client's own queue: named by the server, and exclusive.
        queue = "replies" if fleet.kind == "redis" else channel.queue_declare("", exclusive=True).queue

        def reply():
            if fleet.kind == "redis":
                return channel.client.rpop(queue)
            return getattr(channel.basic_get(queue, no_ack=True), "body", None)

        push(fleet, {"workflow": workflow, "input": {"n": 1}, "reply_to": queue})
        result = json.loads(wait_until(reply, fleet.logs))
        assert (result["status"], result["output"], result["idempotency_key"]) == ("success", {"n": 1}, None)
        assert result.keys() == json.loads(example("trigger-reply")).keys()
        push(fleet, {"workflow": "nope", "reply_to": queue})
        refusal = json.loads(wait_until(reply, fleet.logs))
        assert (refusal["status"], refusal["error_code"], refusal.keys()) == ("refused", "not_found", result.keys())


def test_several_consumers_start_one_run_for_each_message_even_if_all_are_alike(fleet, workflow):
    with consuming(fleet), consuming(fleet), consuming(fleet):
        push(fleet, *[{"workflow": workflow}] * 40)
        started(fleet, workflow, 40)
    assert len(started(fleet, workflow, 40)) == 40


def test_the_message_of_a_killed_consumer_goes_to_another(fleet, workflow):
    with stalled_starts(fleet) as trying:
        push(fleet, {"workflow": workflow, "idempotency_key": "k"})
        doomed = fleet.spawn("triggers")
        wait_until(trying, doomed.output)
        doomed.kill()
        # Its statement would outlive it, and store the run after all.
        with psycopg.connect(fleet.postgres.url) as admin:
            admin.execute("SELECT pg_terminate_backend(pid, 30000) FROM pg_locks WHERE NOT granted")
    assert fleet.api.call("GET", f"/api/runs?workflow_id={workflow}")["items"] == []
    successor = fleet.spawn("triggers", env={"ORCHESTRATOR_LOG_FORMAT": "json"})
    assert started(fleet, workflow, 1) == [{}]
    assert successor.stop() == 0
    [run] = fleet.api.call("GET", f"/api/runs?workflow_id={workflow}")["items"]
    assert run["id"] in [json.loads(line).get("run_id") for line in successor.output().splitlines()]


def test_a_slow_database_does_not_cost_a_consumer_its_message(fleet, workflow, monkeypatch):
    """It is held for longer than Redis's lease, and than the silence that RabbitMQ bears."""
    monkeypatch.setattr(durable_queues, "_SHORTEST_HEARTBEAT_SECONDS", 2)
    monkeypatch.setattr(fleet.engine.settings, "lease_seconds", 4)
    with consuming(fleet), stalled_starts(fleet) as trying:
        push(fleet, {"workflow": workflow})
        wait_until(trying)
        with durable_queues.connect(fleet.engine, TRIGGER_QUEUE) as rival:
            assert not any(rival.take() for _ in range(14))
    assert started(fleet, workflow, 1) == [{}]


def test_a_wait_for_a_message_ends_although_the_brokers_heartbeats_come_more_often(fleet, monkeypatch):
    """A wait that went on would send no heartbeat, and RabbitMQ would reset the connection."""
    monkeypatch.setattr(durable_queues, "_SHORTEST_HEARTBEAT_SECONDS", 2)  # RabbitMQ then sends one each second.
    monkeypatch.setattr(durable_queues, "_WAIT_SECONDS", 1.3)
    with durable_queues.connect(fleet.engine, "idle") as queue:
        assert queue.take() is None


def test_a_message_that_cannot_be_stored_is_given_back_in_time(fleet, workflow, monkeypatch):
    monkeypatch.setattr(queue_reader, "LONGEST_HOLD_SECONDS", 0)
    push(fleet, {"workflow": workflow})
    database_down = threading.Event()
    connect = fleet.engine.database.connect

    def answers_once():
        if database_down.is_set():
            raise Unavailable("The database is not available.")
        database_down.set()
        return connect()

    monkeypatch.setattr(fleet.engine.database, "connect", answers_once)
    with consuming(fleet) as consumer:
        wait_until(lambda: consumer._trouble)
        with durable_queues.connect(fleet.engine, TRIGGER_QUEUE) as rival:
            assert json.loads(wait_until(rival.take).body) == {"workflow": workflow}
            rival.remove()


def test_an_outage_of_the_database_loses_no_message(fleet, workflow, caplog):
    with consuming(fleet):
        wait_until(lambda: backlog(fleet).has_reader)
        fleet.postgres.kill()
        try:
            push(fleet, *({"workflow": workflow, "input": {"n": number}} for number in range(3)))
            wait_until(lambda: "Triggers wait on the broker" in caplog.text)
        finally:
            fleet.postgres.start()
        wait_until(lambda: fleet.api.http.get("/readyz").is_success)
        assert started(fleet, workflow, 3) == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_a_consumer_outlasts_the_loss_of_its_connection_or_queue(fleet, workflow):
    with consuming(fleet), kombu.Connection(fleet.broker.url) as connection:
        push(fleet, {"workflow": workflow})
        started(fleet, workflow, 1)
        if fleet.kind == "redis":
            fleet.broker.kill()
            fleet.broker.start()
        else:
            connection.default_channel.queue_delete(TRIGGER_QUEUE)
        push(fleet, {"workflow": workflow})
        assert len(started(fleet, workflow, 2)) == 2
