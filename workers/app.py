"""A fleet's Celery app, for `orchestrator worker` and for `celery -A orchestrator.workers.app …` alike."""

from typing import Any

from celery import bootsteps, signals

from orchestrator.beat import schedule
from orchestrator.engine import wiring
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.tools.registry import load_modules
from orchestrator_client.errors import OrchestratorError

from . import leases
from .node_task import NodeRunner

engine = wiring.build(Settings.load())
runner = NodeRunner(engine)
app = wiring.celery_broker(engine).app
runner.register(app)
schedule.register(app, engine)


class Leases(bootsteps.StartStopStep):
    """Prepares the worker's main process, and renews leases from it."""

    def __init__(self, worker: Any, **options: Any) -> None:
        try:
            load_modules(engine.settings.modules)
            schema.require_current(engine.database)
        except OrchestratorError as error:
            raise SystemExit(error.message) from None

    def start(self, worker: Any) -> None:
        leases.keep(engine)  # To the process's end, since a warm shutdown waits for running steps.


app.steps["worker"].add(Leases)


@signals.worker_process_init.connect
def _after_fork(**_: object) -> None:
    """A connection that two processes share gives one the other's answers."""
    engine.database.pool.dispose(close=False)
    wiring.celery_broker(engine).forget_connections()
