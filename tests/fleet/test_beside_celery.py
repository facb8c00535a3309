"""A fleet among Celery's own tools: other apps' tasks, Flower, the `celery` command, and `doctor`."""

import json
import os
import subprocess
import uuid
from contextlib import ExitStack, suppress
from itertools import count

import httpx2
import kombu
import pytest
import yaml
from celery import Celery

from support import warm_start
from support.docs import example
from support.flows import edge, node, put, sequence, tool
from support.servers.fleets import Fleet
from support.servers.processes import Process, free_port
from support.waiting import PATIENCE, wait_until

OURS = [warm_start.programs() / "celery", "-A", "orchestrator.workers.app"]
# The app of the docs, with more tasks, and with settings that would send a careless callback astray.
SHOP = """
import datetime
import decimal
from kombu import Queue

app.conf.update(
    task_queues=[Queue("shop", queue_arguments={"x-max-priority": 5})],
    task_default_queue="shop",
    task_create_missing_queues=False,
    task_routes={"*": {"queue": "shop"}},
    task_serializer="pickle",
)

@app.task(name="shop.broken")
def broken():
    raise LookupError("out of stock")

@app.task(name="shop.today")
def today():
    return {"day": datetime.date(2030, 1, 1), "refunded": decimal.Decimal("1.50")}

@app.task(name="shop.scan")
def scan():
    return {"page": bytes([255])}

@app.task(name="shop.stubborn", bind=True)
def stubborn(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0, serializer="json")
    return task.request.retries
"""


def flower_api(port):
    return httpx2.Client(base_url=f"http://127.0.0.1:{port}", auth=("ada", "secret"), trust_env=False, timeout=PATIENCE)


def answer(client, route):
    with suppress(httpx2.TransportError):
        return client.get(route).json()


@pytest.fixture(scope="module", params=["redis", pytest.param("rabbitmq", marks=pytest.mark.slow)])
def fleet(request, tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("fleet"), free_port()
    (directory / "shop.py").write_text(example("shop-app") + SHOP)
    with Fleet(directory, request.param, env={"FLOWER_BASIC_AUTH": "ada:secret"}) as fleet, ExitStack() as stack:
        fleet.kind, fleet.flower = request.param, stack.enter_context(flower_api(port))
        fleet.spawn("flower", "--port", port)
        fleet.worker = fleet.spawn("worker", "--concurrency", 1)
        fleet.spawn("beat")
        argv = [warm_start.COLD / "celery", "-A", "shop", "worker", "--queues", "shop", "--pool", "solo"]
        argv += ["--without-mingle", "-l", "info"]
        shop = stack.enter_context(Process(argv, directory / "shop.log", {"BROKER_URL": fleet.broker.url}))
        wait_until(lambda: "ready." in shop.output(), shop.output)
        wait_until(lambda: "worker-" in str(answer(fleet.flower, "/api/workers?status=1")), fleet.logs)
        yield fleet


def call(task, **config):
    return node("call", "celery_task", **{"task": task, "queue": "shop", **config})


def shown(fleet, name, count):
    """Flower's tasks of that name, once so many have ended."""

    def ended():
        tasks = answer(fleet.flower, f"/api/tasks?taskname={name}").values()
        found = [each for each in tasks if each["state"] in ("SUCCESS", "FAILURE")]
        return len(found) >= count and sorted(found, key=lambda each: each["received"])

    return wait_until(ended, fleet.logs)


def test_the_gate_of_the_docs_stands_in_front_of_an_existing_task(fleet):
    run = fleet.api.run(yaml.safe_load(example("celery-task-workflow")), {"order": "Order-17", "amount": 40})
    assert "shop.refund[" not in (fleet.directory / "shop.log").read_text()
    fleet.api.call("POST", f"/api/runs/{run['id']}/approve", {"approved": True})
    assert fleet.api.wait(run["id"], "success")["output"]["refunded"] == 40
    tasks = shown(fleet, "refund/pay", 2)
    assert [each["state"] for each in tasks] == ["SUCCESS", "SUCCESS"]
    assert [word for word in ("refunded", "Order-17") if word in json.dumps(tasks)] == []


def test_a_failed_task_is_retried_by_the_node_and_takes_the_failed_edge(fleet):
    broken = call("shop.broken", retry={"max_attempts": 2, "backoff_seconds": 0.01})
    document = sequence(broken, name="Broken") | {"edges": [edge("call", "mend", "failed")]}
    document["nodes"].append(put("mend", mended=True))
    step, _ = fleet.api.run(document, until="success")["steps"]
    assert (step["status"], step["attempts"]) == ("failed", 2)
    assert step["error"].split()[3] in (fleet.directory / "shop.log").read_text()
    assert [each["state"] for each in shown(fleet, "broken/call", 4)] == ["SUCCESS", "FAILURE"] * 2


def test_a_tasks_own_retries_are_one_attempt(fleet):
    [step] = fleet.api.run(sequence(call("shop.stubborn")), until="success")["steps"]
    assert (step["output"], step["attempts"]) == (2, 1)


def test_a_result_that_is_not_json_fails_the_step_for_good(fleet):
    [step] = fleet.api.run(sequence(call("shop.scan", retry={"max_attempts": 3})), until="failed")["steps"]
    assert step["attempts"] == 1
    assert "page: a bytes is not JSON" in step["error"] and "work was done" in step["error"]


def test_a_task_may_return_a_decimal_and_a_date(fleet):
    run = fleet.api.run(sequence(call("shop.today")), until="success")
    assert run["output"] == {"day": "2030-01-01", "refunded": "1.50"}


def test_each_attempt_is_sent_once_and_only_the_current_one_is_heard(fleet):
    queue, retry = uuid.uuid4().hex, {"max_attempts": 2, "backoff_seconds": 0.01}
    run = fleet.api.run(sequence(call("shop.x", queue=queue, retry=retry), name="Late"), until="running")
    with Celery(broker=fleet.broker.url, set_as_current=False) as app, app.connection() as connection:
        channel = connection.default_channel
        kombu.Queue(queue).bind(channel).declare()

        def next_callbacks():
            message = wait_until(lambda: channel.basic_get(queue, no_ack=True), fleet.logs)
            embedded = json.loads(message.body)[2]
            return app.signature(embedded["callbacks"][0]), app.signature(embedded["errbacks"][0])

        first_succeeded, first_failed = next_callbacks()
        first_failed.delay("task-1")
        second_succeeded, _ = next_callbacks()
        first_succeeded.delay("stale")
        second_succeeded.delay("fresh")
        second_succeeded.delay("repeated")
        assert fleet.api.wait(run["id"], "success")["output"] == {"call": "fresh"}
        assert channel.basic_get(queue, no_ack=True) is None


def test_flower_shows_each_step_under_its_name_with_its_real_outcome(fleet):
    run = fleet.api.run(sequence(put("fine", card="4111-1111"), tool("wrong", "no_such"), name="Shown"), until="failed")
    [fine], [wrong] = shown(fleet, "shown/fine", 1), shown(fleet, "shown/wrong", 1)
    assert (fine["state"], wrong["state"]) == ("SUCCESS", "FAILURE")
    assert "no tool named" in wrong["exception"]
    assert run["id"] in fine["args"]
    everything = fleet.flower.get("/api/tasks").text
    assert "4111-1111" not in everything
    assert "orchestrator.tick" not in everything
    assert fleet.flower.get("/api/tasks", auth=None).status_code == 401
    assert f"Attempt 1 succeeded run_id={run['id']} node_id=fine" in fleet.worker.output()
    assert "celery." not in fleet.worker.output()


def test_flower_shows_steps_that_were_handed_on_too(fleet):
    fleet.spawn("worker", "--queues", "quick", "--concurrency", 1, "--handoff")
    nodes = [tool("first", "set", queue="quick"), tool("second", "set", queue="quick")]
    document, rounds = sequence(*nodes, tool("wrong", "no_such", queue="quick"), name="Handed"), count(1)

    def handed_on():  # A slow first step uses up the time in which a task may take on others.
        fleet.api.run(document, until="failed")
        number = next(rounds)
        first, *others = (shown(fleet, f"handed/{name}", number)[-1] for name in ("first", "second", "wrong"))
        return all(each["parent_id"] == first["uuid"] for each in others) and [first, *others]

    tasks = wait_until(handed_on, fleet.logs)
    assert [each["state"] for each in tasks] == ["SUCCESS", "SUCCESS", "FAILURE"]
    assert "no tool named" in tasks[-1]["exception"]


def test_doctor_names_a_queue_with_no_worker_and_plain_celery_commands_mend_it(fleet):
    run = fleet.api.run(sequence(tool("render", "set", queue="gpu"), name="Render"), until="pending")
    sick = fleet.api.cli("doctor")
    assert sick.returncode == 1
    assert "\n".join(example("doctor-output").splitlines()[4:6]) in sick.stdout

    port = free_port()
    worker = [*OURS, "worker", "-Q", "gpu", "-c", 1, "-n", "plain@test", "--without-mingle"]
    flower = [*OURS, "flower", "--address=127.0.0.1", f"--port={port}"]
    with (
        Process(worker, fleet.directory / "plain.log", fleet.env),
        Process(flower, fleet.directory / "plain-flower.log", fleet.env) as watching,
        flower_api(port) as api,
    ):
        fleet.api.wait(run["id"], "success")
        inspect = [*OURS, "inspect", "active_queues", "--json", "-d", "plain@test", "-t", "30"]
        listed = subprocess.run(inspect, env=os.environ | fleet.env, capture_output=True, check=True).stdout
        assert [each["name"] for each in json.loads(listed)["plain@test"]] == ["gpu"]
        wait_until(lambda: "plain@test" in (answer(api, "/api/workers?status=1") or {}), watching.output)
        # On a busy machine, a worker may miss a roll call.
        wait_until(lambda: json.loads(fleet.api.cli("doctor", "--json").stdout)["ok"], fleet.logs)
