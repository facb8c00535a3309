"""A gated task on real workers. Each broker, each Celery release and each kind of server is in one of two setups."""

import os
import subprocess
import sys
import uuid
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import pytest
from celery import Celery, chord
from celery.exceptions import TaskRevokedError, WorkerLostError

from orchestrator import Client, Rejected
from support import warm_start
from support.engines import missing
from support.servers.fleets import Fleet, RabbitMQ, Redis
from support.servers.processes import AnnouncingProcess, Dev
from support.waiting import PATIENCE, wait_until

OLDEST = ["celery==5.3.6"]


class Worker(AnnouncingProcess):
    announcement = "The shop is ready"


class Shop:
    def __init__(self, stack, directory, server, broker, results, packages):
        self.server, self.notes = server, directory
        self.client = stack.enter_context(Client(server.url, server.env.get("ORCHESTRATOR_API_KEY", "")))
        self.app = stack.enter_context(Celery(broker=broker, backend=results, set_as_current=False))
        self.app.conf.control_queue_exclusive = True
        # A result that is collected after Redis has stopped would try for a minute to unsubscribe.
        stack.callback(setattr, self.app.backend, "remove_pending_result", lambda result: None)
        env = {
            "ORCHESTRATOR_URL": server.url,
            "ORCHESTRATOR_API_KEY": server.add_user("shop", "operator", kind="service"),
            "ORCHESTRATOR_TASK_SECRET": "only the workers know this",
            "SHOP_BROKER": broker,
            "SHOP_RESULTS": results,
            "SHOP_NOTES": str(directory),
            "PYTHONPATH": os.pathsep.join(map(str, [Path(__file__).parent, *packages])),
        }
        self.as_worker = stack.enter_context(Client(server.url, env["ORCHESTRATOR_API_KEY"]))
        programs = warm_start.COLD if packages else warm_start.programs()  # A warm start has the newest Celery.
        argv = [programs / "celery", "-A", "shop", "worker", "-c", 1, "--without-mingle", "--without-gossip"]
        self.worker = stack.enter_context(Worker(argv, directory / "shop.log", env))

    def task(self, name, *args):
        return self.app.signature(name, args)

    def asked(self, order):
        def look():
            return [each.run_id for each in self.client.approvals() if order in each.gate.prompt]

        return wait_until(look, self.worker.output)[0]

    def noted(self, order):
        return (self.notes / order).read_text().split() if (self.notes / order).exists() else []

    def result(self, sent):
        wait_until(sent.ready, self.worker.output)
        return sent.result

    def drain(self):
        """Returns once the worker, which has one slot, has dealt with every earlier message."""
        self.result(self.task("total", 0).delay())

    def crash_at(self, point, run_id):
        self.drain()
        (self.notes / f"crash-{point}").touch()
        self.client.approve(run_id)
        wait_until(lambda: not self.worker.alive, self.worker.output)
        self.app.control.purge()
        self.worker.start()


def oldest_celery(config):
    """Installed once, apart from the tests' own, and put ahead of it on the worker's path."""
    target = config.cache.mkdir("-".join(OLDEST).replace("=", ""))
    if not (target / "celery").exists():
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--compile-bytecode"]
        if subprocess.run([*install, "--python", sys.executable, "--target", target, *OLDEST]).returncode:
            missing("a package index, to install Celery 5.3")
    return target


@pytest.fixture(scope="module", params=["dev, redis, celery 5.3", "fleet, rabbitmq, newest celery"])
def shop(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    with ExitStack() as stack:
        results = stack.enter_context(Redis(stack)).url
        if "dev" in request.param:
            server = stack.enter_context(Dev(directory, env={"ORCHESTRATOR_LEASE_SECONDS": "3"}))
        else:
            server = stack.enter_context(Fleet(directory)).api
        broker = stack.enter_context(RabbitMQ(stack)).url if "rabbitmq" in request.param else f"{results[:-1]}1"
        packages = [oldest_celery(request.config)] if "5.3" in request.param else []
        shop = Shop(stack, directory, server, broker, results, packages)
        assert ("v5.3." in shop.worker.output()) == bool(packages)
        yield shop


@pytest.fixture
def order():
    return uuid.uuid4().hex


def test_a_chain_carries_on_with_an_edited_decimal(shop, order):
    sent = (shop.task("refund", order, Decimal("500.10")) | shop.task("total")).delay()
    run_id = shop.asked(order)
    assert shop.result(shop.task("refund", "small", 5).delay()) == 5, "The waiting task holds no slot"
    shop.client.approve(run_id, {"amount": "400.10"})
    assert (shop.result(sent), shop.noted(order)) == (Decimal("400.10"), ["Decimal('400.10')"])


def test_a_chord_waits_for_each_approval(shop, order):
    header = [shop.task("refund", f"{order}{amount}", amount) for amount in (200, 300, 5)]
    sent = chord(header, app=shop.app)(shop.task("total"))
    for amount in (300, 200):
        shop.client.approve(shop.asked(f"{order}{amount}"))
    assert shop.result(sent) == 505


def test_a_rejection_fails_it_at_once_and_fires_link_error(shop, order):
    sent = shop.task("refund", order, 500).apply_async(link_error=shop.task("complain", order))
    shop.client.reject(shop.asked(order), reason="Too much")
    error = shop.result(sent)
    assert (type(error), error.answer.reason) == (Rejected, "Too much")
    assert wait_until(lambda: shop.noted(order)) == ["Rejected"]


def test_its_own_retry_asks_nobody_again(shop, order):
    sent = shop.task("flaky", order, 500).delay()
    shop.client.approve(shop.asked(order), {"amount": 50})
    assert (shop.result(sent), shop.noted(order)) == (50, ["0:50", "1:50", "2:50"])


@pytest.mark.parametrize("how", ["revoked", "expired"])
def test_revoking_or_expiry_withdraws_its_request(shop, order, how):
    shop.drain()
    sent = shop.task("refund", order, 500).apply_async(expires=4 if how == "expired" else None)
    run_id = shop.asked(order)
    if how == "revoked":
        sent.revoke()
    assert isinstance(shop.result(sent), TaskRevokedError)
    wait_until(lambda: shop.client.get(run_id).status == "cancelled")
    assert shop.noted(order) == []


def test_no_id_or_header_stands_in_for_an_approval(shop, order):
    sent = shop.task("refund", order, 500).delay()
    run_id = shop.asked(order)
    shop.client.approve(run_id)
    shop.result(sent)
    for amount in (500, 9000):
        shop.task("refund", order, amount).apply_async(task_id=sent.id, headers={"orchestrator_run": run_id}, retries=0)
    assert shop.asked(f"9000 on {order}") != run_id
    assert shop.noted(order) == ["500"]


def test_the_workers_key_alone_cannot_have_a_message_sent(shop, order):
    message = f':{{"args": ["{order}", 5], "kwargs": {{}}, "options": {{}}}}'
    request = {"prompt": "Go?", "values": {}}
    forged = {"name": "refund", "task_id": order, "holder": "h", "message": message, "request": request}
    shop.as_worker.cancel(shop.as_worker.request("POST", "/api/tasks/claim", forged)["run_id"])
    wait_until(lambda: "ORCHESTRATOR_TASK_SECRET" in shop.worker.output())
    shop.drain()
    assert shop.noted(order) == []


def test_hide_is_refused(shop):
    assert "cannot hide 'token'" in str(shop.result(shop.task("secretive", "x").delay()))


def test_it_is_kept_while_the_server_is_down(shop, order):
    shop.server.kill()
    sent = shop.task("refund", order, 500).delay()
    wait_until(lambda: f"{sent.id}] has not run" in shop.worker.output(), shop.worker.output)
    shop.server.start()
    shop.client.approve(shop.asked(order))
    assert (shop.result(sent), shop.noted(order)) == (500, ["500"])


@pytest.mark.parametrize(
    ("point", "runs"), [("leased", 1), ("sent", 1), ("received", 1), ("claimed", 1), ("acted", 2), ("stored", 1)]
)
def test_kill_9_and_a_wiped_broker_lose_no_approved_task(shop, order, point, runs):
    sent = shop.task("refund", order, 500).delay()
    run_id = shop.asked(order)
    shop.crash_at(point, run_id)
    assert shop.result(sent) == 500
    if point == "stored":
        wait_until(lambda: f"{sent.id}] had ended" in shop.worker.output(), shop.worker.output, PATIENCE)
    assert shop.noted(order) == ["500"] * runs


def test_with_no_recoveries_it_fails_and_does_not_run_twice(shop, order):
    sent = shop.task("once", order).delay()
    shop.crash_at("acted", shop.asked(order))
    assert (type(shop.result(sent)), shop.noted(order)) == (WorkerLostError, ["ran"])
