"""Celery workers and beat on threads of this process: all of `dev`, and the small worker beside a fleet's beat."""

import logging
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery import Celery
from celery.beat import EmbeddedService
from celery.concurrency.thread import TaskPool

from orchestrator.beat import lost_work, schedule
from orchestrator.broker.celery_broker import create_app
from orchestrator.broker.interface import BEAT_QUEUE
from orchestrator.definition.model.nodes import DEFAULT_QUEUE
from orchestrator.engine.engine import Engine
from orchestrator.engine.wiring import celery_broker

from . import leases
from .attempt_threads import AttemptThreads
from .node_task import NodeRunner

log = logging.getLogger(__name__)

_STEPS_AT_ONCE = 16
_WIND_UP_SECONDS = 5


class _Threads(TaskPool):
    """Celery looks a task up in its thread's current app, and this process has two."""

    def on_start(self) -> None:
        pool: Any = self
        self.executor = ThreadPoolExecutor(pool.limit, initializer=pool.app.set_current)


def start_worker(engine: Engine) -> tuple[NodeRunner, threading.Thread]:
    """The only worker of an in-memory broker."""
    app, runner = celery_broker(engine).app, NodeRunner(engine, AttemptThreads().run)
    runner.handoff_queues = [DEFAULT_QUEUE]
    runner.register(app)
    lost_work.restart(engine)
    leases.keep(engine)
    return runner, _start(app, DEFAULT_QUEUE, _STEPS_AT_ONCE)


def stop_worker(runner: NodeRunner) -> None:
    """Gives running steps a moment to finish. The next start recovers those that do not."""
    runner.stopping.set()
    deadline = time.monotonic() + _WIND_UP_SECONDS
    while leases.running_task_ids() and time.monotonic() < deadline:
        time.sleep(0.05)


def start_beat(engine: Engine) -> list[threading.Thread]:
    """Beat has an app and a worker of its own, so that a tick never waits behind a node."""
    app = create_app(engine.settings.required("broker_url"), engine.settings.broker_transport_options)
    app.conf.worker_send_task_events = False
    schedule.register(app, engine)
    beat: Any = EmbeddedService(app, thread=True, scheduler_cls=schedule.Scheduler)
    worker = _start(app, BEAT_QUEUE, 1)
    beat.start()
    return [worker, beat]


def exit_when_one_ends(threads: list[threading.Thread], stopping: threading.Event) -> None:
    """Returns once `stopping` is set. A process that has lost one of these threads must not seem to be at work."""
    while not stopping.wait(1):
        for thread in threads:
            if not thread.is_alive():
                log.critical("The thread '%s' has ended, so the process cannot go on", thread.name)
                os._exit(1)


def _start(app: Celery, queue: str, threads: int) -> threading.Thread:
    worker = app.WorkController(
        hostname=f"{queue.rpartition('.')[2]}-{os.getpid()}@{socket.gethostname()}",
        pool_cls=_Threads,
        concurrency=threads,
        queues=[queue],
        # With threads, acknowledgements wait for the next poll, so a prefetch limit would delay new messages.
        prefetch_multiplier=0,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    thread = threading.Thread(target=worker.start, name=queue, daemon=True)
    thread.start()
    return thread
