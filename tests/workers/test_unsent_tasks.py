"""A `celery_task` that cannot be sent."""

from contextlib import ExitStack

import kombu.utils.json
import pytest
import redis

from orchestrator.beat import lost_work
from orchestrator.broker.celery_broker import MEMORY_URL, CeleryBroker, create_app
from orchestrator.store.monitoring import gauges
from orchestrator.workers import celery_tasks
from support.flows import node, sequence
from support.servers.fleets import Redis
from support.servers.processes import free_port


@pytest.fixture(scope="module")
def server():
    with ExitStack() as stack:
        yield stack.enter_context(Redis(stack))


def send(bench, broker_url, **config):
    run = bench.start(sequence(node("call", "celery_task", task="shop.price", queue="shop", **config)), work=False)
    claim, bench.engine.broker = bench.claim(), CeleryBroker(create_app(broker_url))
    try:
        return celery_tasks.send(bench.engine, claim), bench.run(run)
    finally:
        bench.engine.broker.close()


def test_under_dev_it_fails_saying_that_it_needs_a_fleet(bench):
    outcome, _ = send(bench, MEMORY_URL)
    assert outcome.permanent
    assert "needs a fleet" in outcome.error


def test_with_the_broker_down_the_step_is_queued_again(bench):
    outcome, run = send(bench, f"redis://127.0.0.1:{free_port()}/0")
    assert (outcome, run.steps[0].status) == (None, "queued")
    assert "broker was not available" in bench.events(run.id, "step_retried")[0].data["error"]
    with bench.engine.database.connect() as connection:
        assert not gauges.read(connection, gauges.RECOVERIES)


def test_with_no_recovery_left_the_error_blames_the_broker(bench):
    _, run = send(bench, f"redis://127.0.0.1:{free_port()}/0", max_recoveries=0)
    assert run.steps[0].error == "The broker was not available to take its task, after 0 of 0 recoveries"


def test_a_task_that_a_full_redis_refuses_is_queued_again(bench, server):
    with redis.Redis.from_url(server.url) as client:
        client.config_set("maxmemory", 1)
        try:
            outcome, run = send(bench, server.url)
        finally:
            client.config_set("maxmemory", 0)
    assert (outcome, run.steps[0].status) == (None, "queued")


def test_a_send_that_is_not_confirmed_is_not_repeated(bench, server, monkeypatch):
    publish = kombu.Producer.publish

    def unconfirmed(*args, **options):
        publish(*args, **options)
        raise TimeoutError

    monkeypatch.setattr(kombu.Producer, "publish", unconfirmed)
    outcome, _ = send(bench, server.url)
    assert "may or may not run" in outcome.error
    with redis.Redis.from_url(server.url) as client:
        assert len(client.rpop("shop", 10)) == 1


def outlast_leases(bench):
    for _ in range(8):
        bench.now += bench.engine.settings.lease_seconds / 3
        lost_work.sweep(bench.engine)


@pytest.mark.parametrize(("retry", "status"), [({}, "failed"), ({"retry": {"max_attempts": 2}}, "queued")])
def test_an_attempt_fails_if_its_worker_dies_between_the_claim_and_the_sending(bench, retry, status):
    run = bench.start(sequence(node("call", "celery_task", task="shop.price", queue="shop", **retry)), work=False)
    bench.claim()
    outlast_leases(bench)
    (step,) = bench.run(run).steps
    assert (step.status, step.attempts) == (status, 1)
    assert "lost while it was sending the Celery task" in step.error


def test_a_task_that_was_sent_outlives_its_senders_lease(bench, server):
    held = bench.engine.broker
    _, run = send(bench, server.url)
    bench.engine.broker = held
    outlast_leases(bench)
    assert bench.run(run.id).steps[0].status == "running"
    with redis.Redis.from_url(server.url) as client:
        assert len(client.rpop("shop", 10)) == 1


def test_an_argument_that_celery_cannot_read_back_is_not_sent(bench, server):
    tagged = {"order": [{"__type__": "money", "__value__": "1.50"}]}
    with pytest.raises(ValueError, match="Unsupported type"):
        kombu.utils.json.loads(kombu.utils.json.dumps(tagged))
    outcome, _ = send(bench, server.url, kwargs=tagged)
    assert outcome.permanent and "__type__" in outcome.error
