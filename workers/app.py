"""A fleet's Celery app, for `orchestrator worker` and for `celery -A orchestrator.workers.app …` alike."""

import threading
from typing import Any

from celery import bootsteps, signals

from orchestrator.beat import schedule
from orchestrator.definition.model.nodes import DEFAULT_QUEUE
from orchestrator.engine import wiring
from orchestrator.patches import kombu_full_redis
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.tools.registry import load_modules
from orchestrator_client.errors import OrchestratorError

from . import leases
from .node_task import NodeRunner
from .task_results import ResultReader

# A thread that ran while the pool forks could leave a lock held in the new processes.
_AFTER_THE_POOL = ("celery.worker.components:Pool",)
_WIND_UP_SECONDS = 5

engine = wiring.build(Settings.load())
runner = NodeRunner(engine)
app = wiring.celery_broker(engine).app
runner.register(app)
schedule.register(app, engine)


class Leases(bootsteps.StartStopStep):
    """Prepares the worker's main process, and renews leases from it."""

    requires: Any = _AFTER_THE_POOL

    def __init__(self, worker: Any, **options: Any) -> None:
        kombu_full_redis.install()
        try:
            load_modules(engine.settings.modules)
            schema.require_current(engine.database)
        except OrchestratorError as error:
            raise SystemExit(error.message) from None

    def start(self, worker: Any) -> None:
        leases.keep(engine)  # Renewal lasts until the process exits, since a warm shutdown waits for running steps.


class TaskResults(bootsteps.StartStopStep):
    """Reads the results of `celery_task` nodes, in each worker that may send one."""

    requires: Any = _AFTER_THE_POOL
    reading: tuple[ResultReader, threading.Thread] | None = None

    def start(self, worker: Any) -> None:
        if DEFAULT_QUEUE in worker.app.amqp.queues.consume_from:
            # An engine of its own, so that a pool process which is forked later inherits none of its locks.
            own = wiring.build(engine.settings)
            wiring.celery_broker(own).app.conf.worker_send_task_events = app.conf.worker_send_task_events
            reader = ResultReader(own, worker.hostname)
            self.reading = reader, threading.Thread(target=reader.run, name="task results", daemon=True)
            self.reading[1].start()

    def stop(self, worker: Any) -> None:
        if self.reading:
            reader, thread = self.reading
            reader.stopping.set()
            thread.join(_WIND_UP_SECONDS)

    def terminate(self, worker: Any) -> None:
        self.stop(worker)


app.steps["worker"].update([Leases, TaskResults])


@signals.worker_process_init.connect
def _after_fork(**_: object) -> None:
    """Drops inherited connections. Two processes that share one would read each other's replies."""
    engine.database.close(after_fork=True)
    wiring.celery_broker(engine).forget_connections()


@signals.worker_shutting_down.connect
def _take_no_more_steps(**_: object) -> None:
    runner.end_handoff()


@signals.worker_process_shutdown.connect
def _send_last_spans(**_: object) -> None:
    """A pool's process leaves without running `atexit`."""
    if engine.tracer:
        engine.tracer.flush()
