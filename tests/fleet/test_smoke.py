"""A whole fleet, once: through PgBouncer, and beside an app that has its own transport options on Redis.

`.ci/run` runs this file again on the oldest Celery and redis-py that we support.
"""

import json
from contextlib import ExitStack

import pytest
import redis
from celery import Celery

from orchestrator.broker.interface import TRIGGER_QUEUE
from support import witness
from support.flows import gate, node, put, sequence
from support.servers.fleets import Fleet
from support.servers.proxies import PgBouncer
from support.simulations.promise import celery_task
from support.waiting import wait_until

OPTIONS = {
    "sep": ":",
    "priority_steps": list(range(10)),
    "queue_order_strategy": "priority",
    "global_keyprefix": "shop/",
}
# More than it takes psycopg to prepare a statement.
RUNS = 10


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("smoke")
    env = witness.environment(directory) | {
        "ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS": json.dumps(OPTIONS),
        "ORCHESTRATOR_DATABASE_PREPARED_STATEMENTS": "false",
    }
    with Fleet(directory, env=env) as fleet, ExitStack() as stack:
        fleet.env["ORCHESTRATOR_DATABASE_URL"] = stack.enter_context(PgBouncer(stack, fleet.postgres.url)).url
        fleet.api.kill()
        fleet.api.options["env"] |= fleet.env
        for command in (["worker", "--concurrency", 2], ["beat"], ["triggers"]):
            fleet.spawn(*command)
        fleet.team_worker()
        fleet.api.start()
        yield fleet


def send(fleet, options, message, priority):
    with Celery(broker=fleet.broker.url, set_as_current=False) as app:
        app.conf.broker_transport_options = options
        app.send_task("orchestrator.start_run", kwargs=message, queue=TRIGGER_QUEUE, priority=priority)


def test_triggers_steps_timers_gates_tasks_and_replies_all_work(fleet):
    nodes = [put("first", n=1), node("wait", "delay", seconds=0.1), gate(), celery_task("call"), put("last")]
    workflow = fleet.api.call("POST", "/api/workflows", sequence(*nodes))["id"]
    for priority in range(RUNS):
        send(fleet, OPTIONS, {"workflow": workflow, "reply_to": "replies"}, priority)

    def all_waiting():
        items = fleet.api.call("GET", "/api/approvals")["items"]
        return len(items) == RUNS and items

    for item in wait_until(all_waiting, fleet.logs):
        fleet.api.call("POST", f"/api/runs/{item['run_id']}/approve", {"approved": True})
    with redis.from_url(fleet.broker.url) as client:
        wait_until(lambda: client.llen("shop/replies") >= RUNS, fleet.logs)
        replies = [json.loads(each) for each in client.lrange("shop/replies", 0, -1)]
        assert [key for key in client.scan_iter() if not key.startswith(b"shop/")] == []
    assert {(each["status"], each["output"]["call"][0]) for each in replies} == {("success", 1)}
    assert "prepared statement" not in "".join(each.output() for each in [fleet.api, *fleet.processes])


def test_doctor_passes_it_and_finds_a_trigger_that_was_sent_with_other_options(fleet):
    send(fleet, {"sep": ":"}, {"workflow": "lost"}, 3)

    def report():  # On a busy machine, a worker may miss a roll call.
        found = json.loads(fleet.api.cli("doctor", "--json").stdout)
        return found["ok"] and found["findings"]

    [warning] = [each for each in wait_until(report, fleet.logs) if each["status"] != "ok"]
    assert "'orchestrator.triggers:3'" in warning["message"]
    assert "ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS" in warning["remedy"]
