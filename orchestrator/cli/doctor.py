"""`orchestrator doctor`: what is wrong with a fleet, and what to do about it. It changes nothing."""

import json
import shlex
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import Literal, TypeVar

import typer

from orchestrator.broker.interface import BEAT_QUEUE, TRIGGER_QUEUE
from orchestrator.cli.processes.logs import printable, without_passwords
from orchestrator.definition.model.nodes import DEFAULT_QUEUE
from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import fleet_metrics
from orchestrator.settings import Settings
from orchestrator.store import node_queues, schema
from orchestrator.store.metrics import Vitals
from orchestrator.workers import durable_queues, worker_discovery
from orchestrator_client.errors import SetupError

Result = TypeVar("Result")
Status = Literal["ok", "warning", "fault"]

# For a server that takes connections and then says nothing.
_PATIENCE_SECONDS = 15
# Workers answer within the first, unless their machine is very busy. One that is needed gets the second.
_ROLL_CALL_SECONDS = (1, 5)
_LATE_SECONDS = 60
_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str
    remedy: str | None = None


def examine(alive: str | None = None) -> list[Finding]:
    try:
        engine = wiring.build(Settings.load())
    except SetupError as error:
        return [Finding("settings", "fault", error.message, "Give `doctor` the settings that the fleet has.")]
    return list(_process(engine, alive) if alive else _fleet(engine))


def report(findings: list[Finding], *, as_json: bool) -> bool:
    """Returns whether the fleet is free of faults."""
    healthy = all(each.status != "fault" for each in findings)
    if as_json:
        typer.echo(json.dumps({"ok": healthy, "findings": list(map(asdict, findings))}, indent=2))
        return healthy
    for each in findings:
        status = typer.style(f"{each.status:<8}", fg=_COLOURS[each.status])
        text = printable(each.message + (f"\n{each.remedy}" if each.remedy else ""))
        typer.echo(f"{status}{each.check:<10}" + text.replace("\n", "\n" + " " * 18))
    return healthy


def _fleet(engine: Engine) -> Iterator[Finding]:
    numbers: Vitals | None = None
    named: dict[str, str] = {}
    try:
        _briefly(lambda: schema.require_current(engine.database))
        numbers, named = _briefly(lambda: _read_database(engine))
    except SetupError as error:
        cause, _, remedy = error.message.partition(". ")
        yield Finding("database", "ok", "It answers.")
        yield Finding("schema", "fault", f"{cause}.", remedy)
    except Exception as error:
        remedy = "Start PostgreSQL, or correct ORCHESTRATOR_DATABASE_URL."
        yield Finding("database", "fault", _cause(error).removesuffix(" Try again shortly."), remedy)
    else:
        yield Finding("database", "ok", "It answers.")
        yield Finding("schema", "ok", "It is up to date.")
    needed = {DEFAULT_QUEUE, *(numbers.queues if numbers else ())}
    try:
        backlog = _briefly(lambda: _backlog(engine))
        served = _briefly(lambda: worker_discovery.take(engine, needed.issubset, *_ROLL_CALL_SECONDS))
    except Exception as error:
        yield _no_broker(error)
    else:
        yield Finding("broker", "ok", "It answers.")
        yield from _workers(served, numbers, named)
        yield _triggers(backlog)
    if numbers:
        yield _beat(engine.settings, numbers)
        yield from _leftovers(numbers)


def _process(engine: Engine, kind: str) -> Iterator[Finding]:
    """Asks only the broker. While the database is down these processes wait for it, and a restart would not help."""

    def answered(served: dict[str, list[str]]) -> bool:
        here = {queue for queue, names in served.items() if any(map(_is_here, names))}
        return BEAT_QUEUE in here if kind == "beat" else bool(here - {BEAT_QUEUE})

    try:
        if kind == "triggers":
            alive = _briefly(lambda: _backlog(engine)).has_reader
        else:
            alive = answered(_briefly(lambda: worker_discovery.take(engine, answered, 0, _ROLL_CALL_SECONDS[1])))
    except Exception as error:
        yield _no_broker(error)
        return
    if alive:
        yield Finding(kind, "ok", "It is at work.")
    else:
        yield Finding(kind, "fault", "It does not answer.", f"Start `orchestrator {kind}`, or read its log.")


def _is_here(worker: str) -> bool:
    return worker.partition("@")[2] == socket.gethostname()


def _read_database(engine: Engine) -> tuple[Vitals, dict[str, str]]:
    numbers = fleet_metrics.read(engine, Caller.system("doctor"))
    with engine.database.connect() as connection:
        return numbers, node_queues.in_use(connection)


def _backlog(engine: Engine) -> durable_queues.Backlog:
    with durable_queues.connect(engine, TRIGGER_QUEUE) as queue:
        return queue.backlog()


def _no_broker(error: Exception) -> Finding:
    remedy = "Start Redis or RabbitMQ, or correct ORCHESTRATOR_BROKER_URL."
    return Finding("broker", "fault", f"The broker is not available ({_cause(error)}).", remedy)


def _workers(served: dict[str, list[str]], numbers: Vitals | None, named: dict[str, str]) -> Iterator[Finding]:
    if workers := served.get(DEFAULT_QUEUE):
        yield Finding("workers", "ok", f"{len(workers)} on the queue '{DEFAULT_QUEUE}'.")
    else:
        yield Finding(
            "workers", "fault", f"No worker serves the queue '{DEFAULT_QUEUE}'.", "Start `orchestrator worker`."
        )
    if intruders := served.get(TRIGGER_QUEUE):
        message = f"{', '.join(intruders)} takes messages from '{TRIGGER_QUEUE}', and they are lost."
        yield Finding("workers", "fault", message, "Take that queue off its list: `orchestrator triggers` reads it.")
    waiting = numbers.queues if numbers else {}
    for name in sorted({*waiting, *named}):
        start = f"`orchestrator worker --queues {shlex.quote(name)}`"
        if name in served:
            if name in waiting and (queue := waiting[name]).longest_seconds > _LATE_SECONDS:
                message = f"Steps waiting on '{name}': {queue.count:,}, for up to {queue.longest_seconds:,.0f} s."
                yield Finding("queues", "warning", message, f"Add workers: {start}.")
        elif name in waiting:
            message = f"No worker serves the queue '{name}'. Steps waiting on it: {waiting[name].count:,}."
            yield Finding("queues", "fault", message, f"Start {start}.")
        elif name != DEFAULT_QUEUE:
            message = f"No worker serves the queue '{name}', which {named[name]} names."
            yield Finding("queues", "warning", message, f"Start {start} or, for a celery_task, your own worker.")


def _triggers(backlog: durable_queues.Backlog) -> Finding:
    if backlog.has_reader:
        return Finding("triggers", "ok", f"They are being read. Waiting: {backlog.messages:,}.")
    if not backlog.messages:
        return Finding("triggers", "ok", "None waits, and nothing reads them.")
    message = f"Nothing reads '{TRIGGER_QUEUE}'. Messages waiting on it: {backlog.messages:,}."
    return Finding("triggers", "fault", message, "Start `orchestrator triggers`.")


def _beat(settings: Settings, numbers: Vitals) -> Finding:
    since = numbers.since_sweep_seconds
    if since is None or since > max(5, 3 * settings.tick_seconds):
        when = "has never run" if since is None else f"last ran {since:,.0f} s ago"
        message = f"Beat {when}, so deadlines, retries, alerts and recovery wait."
        return Finding("beat", "fault", message, "Start `orchestrator beat`. It needs the broker too.")
    if numbers.timer_lag_seconds > _LATE_SECONDS + settings.tick_seconds:
        message = f"A timer is {numbers.timer_lag_seconds:,.0f} s late."
        return Finding("beat", "warning", message, "Look for errors in beat's log. If it has none, start another beat.")
    return Finding("beat", "ok", f"It last ran {since:.1f} s ago.")


def _leftovers(numbers: Vitals) -> Iterator[Finding]:
    if numbers.failing_alerts:
        message = f"Alerts that are failing, and will be tried again: {numbers.failing_alerts:,}."
        yield Finding("delivery", "warning", message, "GET /api/failed-alerts says why.")
    if numbers.failed_alerts:
        remedy = "GET /api/failed-alerts says why, and POST /api/failed-alerts/{id}/retry sends one again."
        yield Finding("alerts", "warning", f"Alerts that were given up: {numbers.failed_alerts:,}.", remedy)
    if numbers.dead_letters:
        remedy = "GET /api/dead-letters says why, and DELETE /api/dead-letters?until=TIME removes them."
        yield Finding("triggers", "warning", f"Messages that started no run: {numbers.dead_letters:,}.", remedy)


def _briefly(ask: Callable[[], Result]) -> Result:
    """On a thread that the program does not wait for at its end."""
    answer: Future[Result] = Future()

    def run() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer.result(_PATIENCE_SECONDS)


def _cause(error: Exception) -> str:
    silent = f"No answer in {_PATIENCE_SECONDS} s" if isinstance(error, TimeoutError) else type(error).__name__
    return without_passwords(str(error).partition("\n")[0]) or silent
