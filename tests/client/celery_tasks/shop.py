"""A team's own Celery app, for a worker process. It imports only the client, and keeps its notes in files."""

import os
import signal
import sys
from pathlib import Path

from celery import Celery, signals

from orchestrator_client import requires_approval

app = Celery("shop", broker=os.environ["SHOP_BROKER"], backend=os.environ["SHOP_RESULTS"])
app.conf.update(broker_connection_retry_on_startup=True, broker_transport_options={"polling_interval": 0.05})
app.conf.update(control_queue_exclusive=True, event_queue_exclusive=True)
NOTES = Path(os.environ["SHOP_NOTES"])
gate = requires_approval("Refund {amount} on {order}?", when="amount > 100", editable=["amount"])


def note(order, text):
    with (NOTES / order).open("a") as file:
        file.write(f"{text}\n")


def crash_if_armed(point):
    """Kills the whole worker, once, if the test has asked for that at this point."""
    try:
        (NOTES / f"crash-{point}").unlink()
    except FileNotFoundError:
        return
    os.killpg(0, signal.SIGKILL)


@app.task(name="refund", autoretry_for=(Exception,))
@gate
def refund(order, amount):
    crash_if_armed("claimed")
    note(order, repr(amount))
    crash_if_armed("acted")
    return amount


@app.task(name="flaky", bind=True)
@gate
def flaky(task, order, amount):
    note(order, f"{task.request.retries}:{amount}")
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return amount


@app.task(name="once")
@requires_approval("Refund {order}?", max_recoveries=0)
def once(order):
    note(order, "ran")
    crash_if_armed("acted")


@app.task(name="secretive")
@requires_approval("Go?", hide=["token"])
def secretive(token):
    return token


@app.task(name="total")
def total(amounts):
    return sum(amounts) if isinstance(amounts, list) else amounts


@app.task(name="complain")
def complain(request, error, traceback, order):
    note(order, type(error).__name__)


@signals.before_task_publish.connect
def leased(**_):
    crash_if_armed("leased")


@signals.after_task_publish.connect
def sent(**_):
    crash_if_armed("sent")


@signals.task_prerun.connect
def received(**_):
    crash_if_armed("received")


@signals.task_success.connect
def stored(sender, **_):
    if sender.name != "total":  # A test arms this as soon as it has read the result of a `total`.
        crash_if_armed("stored")


@signals.worker_ready.connect
def ready(**_):
    print("The shop is ready", flush=True, file=sys.__stdout__)
