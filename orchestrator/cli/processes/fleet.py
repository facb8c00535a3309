"""What the processes of a fleet do once their command line is read."""

import os
import signal
import socket
import threading
from pathlib import Path

from celery import signals

from orchestrator.cli.processes import logs, shared_names
from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator_client.errors import SetupError


def ready_engine() -> Engine:
    """Refuses settings or a schema that a fleet cannot run on."""
    logs.configure()
    engine = wiring.build(Settings.load())
    if engine.database.is_sqlite or wiring.celery_broker(engine).embedded:
        raise SetupError("A fleet needs PostgreSQL, and Redis or RabbitMQ. For SQLite, use `orchestrator dev`.")
    schema.require_current(engine.database)
    return engine


def serve(host: str, port: int, control_socket: Path | None) -> None:
    from orchestrator.beat import seals
    from orchestrator.cli.processes import serving

    Settings.load().required("signing_key")
    engine = ready_engine()
    listener = serving.listen(host, port)
    app = serving.application(engine, dev=False, control_socket=control_socket)
    seals.stand_in(engine)
    print(f"Orchestrator is listening on http://{host}:{listener.getsockname()[1]}", flush=True)
    serving.serve(app, listener)


def worker(queues: list[str], concurrency: int | None, pool: str, prefetch: int, handoff: bool, events: bool) -> None:
    from orchestrator.broker.interface import RESULT_QUEUE, TRIGGER_QUEUE

    if TRIGGER_QUEUE in queues or not queues:
        raise SetupError(f"--queues must name queues of work. `orchestrator triggers` reads {TRIGGER_QUEUE}.")
    if RESULT_QUEUE in queues:
        raise SetupError(
            f"Take {RESULT_QUEUE} off --queues. Workers of the queue 'orchestrator' read it by themselves."
        )
    ready_engine().database.close()
    from orchestrator.workers.app import app, runner

    runner.handoff_queues = queues if handoff else ()
    app.conf.worker_send_task_events = events
    options = ["--queues", ",".join(queues), "--pool", pool, "--prefetch-multiplier", str(prefetch)]
    options += ["--hostname", f"worker-{os.getpid()}@{socket.gethostname()}", "--without-gossip", "--without-mingle"]
    options += ["--concurrency", str(concurrency)] if concurrency else []
    options += [] if events else ["--without-heartbeat"]
    # `app.start` drops the exit status, so we watch for the worker and for a signal that asks it to stop.
    workers, signalled = [], threading.Event()
    signals.worker_init.connect(lambda sender, **_: workers.append(sender), weak=False)
    signals.worker_shutting_down.connect(lambda **_: signalled.set(), weak=False)
    app.start(["--quiet", "worker", *options])
    if not signalled.is_set() and [each.exitcode for each in workers] != [0]:
        raise SystemExit(1)


def beat() -> None:
    engine = ready_engine()
    from orchestrator.patches import kombu_full_redis
    from orchestrator.workers import embedded

    kombu_full_redis.install()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    threads = embedded.start_beat(engine)
    print("Beat is running", flush=True)
    embedded.exit_when_one_ends(threads, stop)
    if engine.tracer:
        engine.tracer.flush()
    os._exit(0)  # Every duty is safe to cut short.


def upgrade() -> None:
    from orchestrator.cli import stored_trail

    settings = Settings.load()
    # With no limit on the wait for an answer, since a migration's statement may take minutes.
    database = Database(settings.required("database_url"), prepare=settings.database_prepared_statements)
    schema.upgrade(database)
    print("The schema is up to date.")
    if sealed := stored_trail.bring_up_to_date(stored_trail.engine_on(database, settings)):
        print(f"Entries of the audit trail that are now sealed: {sealed:,}.")
    shared_names.warn(database)
