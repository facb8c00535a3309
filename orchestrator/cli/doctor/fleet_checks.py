"""The checks of a whole fleet: its database, broker, workers, triggers and beat."""

import shlex
from collections.abc import Iterator

from orchestrator.broker import probes
from orchestrator.broker.interface import RESULT_QUEUE, TRIGGER_QUEUE
from orchestrator.cli.doctor.findings import Finding, cause_of, no_broker, with_time_limit
from orchestrator.definition.model.nodes import DEFAULT_QUEUE
from orchestrator.engine import wiring
from orchestrator.engine.engine import Engine
from orchestrator.engine.identity.access import Caller
from orchestrator.engine.queries import fleet_metrics
from orchestrator.engine.queries.runs import overdue_tasks
from orchestrator.engine.queries.runs.overdue_tasks import OverdueTask
from orchestrator.settings import Settings
from orchestrator.store import schema
from orchestrator.store.definitions import node_queues
from orchestrator.store.monitoring import write_probe
from orchestrator.store.monitoring.metrics import FleetMetrics
from orchestrator.workers import durable_queues, worker_discovery
from orchestrator_client.errors import SetupError

# How long to wait for workers to answer: normally, and at most while a needed queue has no worker.
_DISCOVERY_SECONDS = (1, 5)
_LATE_SECONDS = 60


def findings(engine: Engine) -> Iterator[Finding]:
    numbers: FleetMetrics | None = None
    named: dict[str, str] = {}
    overdue: list[OverdueTask] = []
    try:
        with_time_limit(lambda: schema.require_current(engine.database))
        numbers, named = with_time_limit(lambda: _read_database(engine))
        overdue = with_time_limit(lambda: overdue_tasks.oldest(engine))
        unwritable = with_time_limit(lambda: write_probe.why_unwritable(engine.database))
    except SetupError as error:
        cause, _, remedy = error.message.partition(". ")
        yield Finding("database", "ok", "It answers.")
        yield Finding("schema", "fault", f"{cause}.", remedy)
    except Exception as error:
        remedy = "Start PostgreSQL, or correct ORCHESTRATOR_DATABASE_URL."
        yield Finding("database", "fault", cause_of(error).removesuffix(" Try again shortly."), remedy)
    else:
        yield _server("database", unwritable, "Free space on its disk, or make it writable.")
        yield Finding("schema", "ok", "It is up to date.")
    needed = {DEFAULT_QUEUE, *(numbers.queues if numbers else ())}
    try:
        backlog = with_time_limit(lambda: _backlog(engine))
        unwritable = with_time_limit(lambda: probes.why_unwritable(wiring.celery_broker(engine)))
        if unwritable:  # Workers could not send their answers.
            yield _server("broker", unwritable, "Give it more memory or disk, or remove what fills it.")
            yield from _database_findings(engine, numbers, overdue)
            return
        unread = with_time_limit(lambda: probes.unread_lists(wiring.celery_broker(engine)))
        served = with_time_limit(lambda: worker_discovery.take(engine, needed.issubset, *_DISCOVERY_SECONDS))
    except Exception as error:
        yield no_broker(error)
    else:
        yield Finding("broker", "ok", "It answers.")
        yield from _workers(served, numbers, named)
        yield _triggers(backlog)
        if unread:
            message = f"Nothing reads these lists on Redis: {', '.join(map(repr, unread[:5]))}."
            remedy = "Set ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS to the sending app's broker_transport_options."
            yield Finding("broker", "warning", message, remedy)
    yield from _database_findings(engine, numbers, overdue)


def _server(check: str, unwritable: str | None, remedy: str) -> Finding:
    if unwritable:
        return Finding(check, "fault", f"It answers, but takes no writes: {unwritable}.", remedy)
    return Finding(check, "ok", "It answers.")


def _database_findings(engine: Engine, numbers: FleetMetrics | None, overdue: list[OverdueTask]) -> Iterator[Finding]:
    if numbers:
        yield _beat(engine.settings, numbers)
        yield _seals(engine.settings, numbers)
        if overdue:
            yield _tasks(numbers, overdue)
        yield from _backlog_findings(numbers)


def _read_database(engine: Engine) -> tuple[FleetMetrics, dict[str, str]]:
    numbers = fleet_metrics.read(engine, Caller.system("doctor"))
    with engine.database.connect() as connection:
        return numbers, node_queues.in_use(connection)


def _backlog(engine: Engine) -> durable_queues.Backlog:
    with durable_queues.connect(engine, TRIGGER_QUEUE) as queue:
        return queue.backlog()


def _workers(served: dict[str, list[str]], numbers: FleetMetrics | None, named: dict[str, str]) -> Iterator[Finding]:
    if workers := served.get(DEFAULT_QUEUE):
        yield Finding("workers", "ok", f"{len(workers)} on the queue '{DEFAULT_QUEUE}'.")
    else:
        yield Finding(
            "workers", "fault", f"No worker serves the queue '{DEFAULT_QUEUE}'.", "Start `orchestrator worker`."
        )
    if intruders := served.get(TRIGGER_QUEUE):
        message = f"{', '.join(intruders)} takes messages from '{TRIGGER_QUEUE}', and they are lost."
        yield Finding("workers", "fault", message, "Take that queue off its list: `orchestrator triggers` reads it.")
    if intruders := served.get(RESULT_QUEUE):
        message = f"{', '.join(intruders)} takes messages from '{RESULT_QUEUE}', and they may be lost."
        yield Finding("workers", "fault", message, "Take that queue off its list: workers read it by themselves.")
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


def _beat(settings: Settings, numbers: FleetMetrics) -> Finding:
    since = numbers.since_sweep_seconds
    if since is None or since > max(5, 3 * settings.tick_seconds):
        when = "has never run" if since is None else f"last ran {since:,.0f} s ago"
        message = f"Beat {when}, so deadlines, retries, alerts and recovery wait."
        return Finding("beat", "fault", message, "Start `orchestrator beat`. It needs the broker too.")
    if numbers.timer_lag_seconds > _LATE_SECONDS + settings.tick_seconds:
        message = f"A timer is {numbers.timer_lag_seconds:,.0f} s late."
        return Finding("beat", "warning", message, "Look for errors in beat's log. If it has none, start another beat.")
    if numbers.schedules.lag_seconds > _LATE_SECONDS + settings.tick_seconds:
        message = f"A schedule is {numbers.schedules.lag_seconds:,.0f} s late."
        return Finding("beat", "warning", message, "Look for errors in beat's log. If it has none, start another beat.")
    return Finding("beat", "ok", f"It last ran {since:.1f} s ago.")


def _seals(settings: Settings, numbers: FleetMetrics) -> Finding:
    if numbers.unsealed_seconds <= _LATE_SECONDS + settings.tick_seconds:
        return Finding("seals", "ok", "No entry of the audit trail is overdue for its seal.")
    message = f"An entry of the audit trail has waited {numbers.unsealed_seconds:,.0f} s for its seal."
    remedy = "Start `serve`, or give beat its key. If they run, `orchestrator audit verify` may name the cause."
    return Finding("seals", "warning", message, remedy)


def _tasks(numbers: FleetMetrics, overdue: list[OverdueTask]) -> Finding:
    late = numbers.overdue_tasks
    lines = [f"Celery tasks with no answer: {late.count:,}, for up to {late.longest_seconds:,.0f} s."]
    lines += [f"'{each.task}' on the queue '{each.queue}', for run {each.run_id}" for each in overdue]
    remedy = (
        "Check the task's name, and that a worker of yours serves its queue. Its log says 'unregistered task' for a\n"
        "wrong name. Cancel the run if the task is lost. If it is only slow, give its node a timeout_seconds."
    )
    return Finding("tasks", "warning", "\n".join(lines), remedy)


def _backlog_findings(numbers: FleetMetrics) -> Iterator[Finding]:
    if (commands := numbers.run_commands).longest_seconds > _LATE_SECONDS:
        message = f"Commands between runs: {commands.count:,}, up to {commands.longest_seconds:,.0f} s late."
        remedy = "Child runs, clean-up and turns wait for them. Look for errors in beat's log, or start another beat."
        yield Finding("families", "warning", message, remedy)
    if numbers.runs_awaiting_turn:
        yield Finding("turns", "ok", f"Runs waiting for their turn: {numbers.runs_awaiting_turn:,}.")
    if failing := numbers.schedules.failing:
        message = f"Schedules that could not start their latest run: {failing:,}."
        yield Finding("schedules", "warning", message, "`orchestrator schedule list` says why.")
    if numbers.kept_signals and numbers.signal_waits.count:
        message = f"Signals kept: {numbers.kept_signals:,}. Steps waiting for one: {numbers.signal_waits.count:,}."
        yield Finding("signals", "ok", f"{message} `orchestrator signal list` shows their keys.")
    if numbers.failing_alerts:
        message = f"Alerts that are failing, and will be tried again: {numbers.failing_alerts:,}."
        yield Finding("delivery", "warning", message, "GET /api/failed-alerts says why.")
    if numbers.failed_alerts:
        remedy = "GET /api/failed-alerts says why, and POST /api/failed-alerts/{id}/retry sends one again."
        yield Finding("alerts", "warning", f"Alerts that were given up: {numbers.failed_alerts:,}.", remedy)
    if numbers.dead_letters:
        remedy = "GET /api/dead-letters says why, and DELETE /api/dead-letters?until=TIME removes them."
        yield Finding("triggers", "warning", f"Messages that started no run: {numbers.dead_letters:,}.", remedy)
