"""`orchestrator dev`: the API, the console, a Celery worker and beat, in one process."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import SecretStr

from orchestrator.api.callers import LOCAL_AGENT, LOCAL_USER
from orchestrator.beat import seals
from orchestrator.broker.celery_broker import MEMORY_URL
from orchestrator.cli import output
from orchestrator.cli.processes import data_directory, logs, serving, shared_names, welcome
from orchestrator.cli.processes.watched_directory import WatchedDirectory
from orchestrator.core.users import User
from orchestrator.engine import wiring
from orchestrator.engine.identity import users
from orchestrator.engine.identity.access import Caller
from orchestrator.settings import Settings
from orchestrator.tools.registry import load_modules
from orchestrator.workers import embedded
from orchestrator_client.errors import Conflict, Unavailable

_HOST = "127.0.0.1"


def run(port: int, data_dir: Path, control_socket: Path | None, examples: bool, watch: Path | None) -> None:
    logs.configure(quiet=True)
    settings = Settings.load()
    load_modules(settings.modules)
    watched = WatchedDirectory(watch) if watch else None
    data_directory.take(data_dir)
    listener = serving.listen(_HOST, port)
    url = f"http://{_HOST}:{listener.getsockname()[1]}"
    settings.database_url = SecretStr(data_directory.database_url(data_dir))
    settings.broker_url = SecretStr(MEMORY_URL)
    settings.signing_key = settings.signing_key or SecretStr(data_directory.signing_key(data_dir))
    if "public_url" not in settings.model_fields_set:
        settings.public_url = url

    engine = wiring.build(settings)
    data_directory.upgrade(engine.database, data_dir)
    shared_names.warn(engine.database)
    for user in (User(LOCAL_USER, ("admin",)), User(LOCAL_AGENT, ("admin",), "agent")):
        with suppress(Conflict):
            users.add(engine, Caller.system("dev"), user)
    if examples:
        welcome.load_examples(engine)

    app = serving.application(engine, dev=True, control_socket=control_socket)
    runner, worker = embedded.start_worker(engine)
    threads = [worker, *embedded.start_beat(engine)]
    threading.Thread(target=embedded.exit_when_one_ends, args=[threads, runner.stopping], daemon=True).start()
    if settings.tick_seconds > 1:
        seals.stand_in(engine)
    output.say(welcome.greeting(url, data_dir, with_examples=examples))
    if watched:
        watched.start(engine)
    serving.serve(app, listener)
    embedded.stop_worker(runner)
    if engine.tracer:
        engine.tracer.flush()
    with suppress(Unavailable):
        seals.sign_and_seal(engine, after_seconds=0)  # The next start may be days away.
    sys.stdout.flush()
    os._exit(0)  # Python would wait for every thread, and a tool may never return.
