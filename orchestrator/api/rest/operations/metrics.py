"""Prometheus metrics. They come from the database, so every `serve` gives the same ones, for the whole fleet."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fastapi.responses import PlainTextResponse
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from orchestrator.api.rest import routing
from orchestrator.api.rest.routing import TheCaller, TheEngine
from orchestrator.definition.model.nodes import DEFAULT_QUEUE
from orchestrator.engine.queries import fleet_metrics
from orchestrator.store.monitoring.metrics import FleetMetrics, Waiting

router = routing.router("Operations", prefix="")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(engine: TheEngine, caller: TheCaller) -> PlainTextResponse:
    """In Prometheus's text format."""
    scrape = _Scrape(fleet_metrics.read(engine, caller))
    return PlainTextResponse(generate_latest(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass
class _Scrape:
    numbers: FleetMetrics

    def collect(self) -> Iterator[Metric]:
        now = self.numbers
        queues = {DEFAULT_QUEUE: Waiting()} | now.queues
        yield _by("status", "runs", "Runs that have not ended", now.runs)
        yield _by("queue", "queue_depth", "Steps that wait for a worker", _counts(queues))
        yield _by("queue", "queue_age_seconds", "How long the oldest of them has waited", _ages(queues))
        yield _gauge("running_steps", "Steps that a worker holds a lease on", now.running_steps)
        yield _gauge("overdue_tasks", "Celery tasks with no timeout, unanswered for a minute", now.overdue_tasks.count)
        yield _gauge("overdue_task_age_seconds", "How long ago the oldest was sent", now.overdue_tasks.longest_seconds)
        yield _by("kind", "open_gates", "Gates that wait for an answer", _counts(now.gates))
        yield _by("kind", "open_gate_age_seconds", "How long the oldest of them has waited", _ages(now.gates))
        yield _gauge("stalled_gates", "Open gates that too few users can sign", now.stalled_gates)
        waits, schedules = now.signal_waits, now.schedules
        yield _gauge("signal_waits", "Steps that wait for a signal", waits.count)
        yield _gauge("signal_wait_age_seconds", "How long the oldest of them has waited", waits.longest_seconds)
        yield _gauge("kept_signals", "Signals and verdicts that no step has taken yet", now.kept_signals)
        yield _by("state", "schedules", "Schedules", {"active": schedules.active, "paused": schedules.paused})
        yield _gauge("failing_schedules", "Active schedules that could not start their latest run", schedules.failing)
        yield _gauge("schedule_lag_seconds", "How late the most overdue schedule is", schedules.lag_seconds)
        yield _gauge("runs_awaiting_turn", "Runs that wait for a turn under `concurrency`", now.runs_awaiting_turn)
        commands = now.run_commands
        yield _gauge("run_commands", "Starts, stops and results on their way between runs", commands.count)
        yield _gauge("run_command_lag_seconds", "How late the most overdue of them is", commands.longest_seconds)
        yield _gauge("timer_lag_seconds", "How late the most overdue timer is", now.timer_lag_seconds)
        since_sweep = math.inf if now.since_sweep_seconds is None else now.since_sweep_seconds
        yield _gauge("beat_age_seconds", "How long ago beat last swept", since_sweep)
        yield CounterMetricFamily("orchestrator_recoveries", "Attempts whose worker was lost", now.recoveries)
        yield _gauge("pending_alerts", "Alerts and replies that are yet to be sent", now.pending_alerts.count)
        yield _gauge(
            "pending_alert_age_seconds", "How long the oldest of them has waited", now.pending_alerts.longest_seconds
        )
        yield _gauge("failing_alerts", "Alerts and replies that failed and will be tried again", now.failing_alerts)
        yield _gauge("failed_alerts", "Alerts and replies that were given up", now.failed_alerts)
        yield _gauge("dead_letters", "Broker messages that started no run", now.dead_letters)
        yield _gauge("unsealed_age_seconds", "How long an audit entry has waited for its seal", now.unsealed_seconds)
        yield _gauge("unsigned_receipts", "Receipts that wait for a process with the key", now.unsigned_receipts)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"orchestrator_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"orchestrator_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _counts(groups: Mapping[str, Waiting]) -> dict[str, float]:
    return {key: each.count for key, each in groups.items()}


def _ages(groups: Mapping[str, Waiting]) -> dict[str, float]:
    return {key: each.longest_seconds for key, each in groups.items()}
