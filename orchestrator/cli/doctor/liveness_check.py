"""`doctor --alive`: whether one kind of process on this host answers, and is making progress."""

import socket
from collections.abc import Iterator

from orchestrator.broker.interface import BEAT_QUEUE, TRIGGER_QUEUE
from orchestrator.cli.doctor.findings import Finding, cause_of, no_broker, with_time_limit
from orchestrator.engine import liveness
from orchestrator.engine.engine import Engine
from orchestrator.workers import durable_queues, worker_discovery

_ANSWER_SECONDS = 5
# The parts of each process that note their progress.
_PARTS = {"worker": ["leases"], "beat": ["timers", "lost_work"], "triggers": ["triggers"]}


def findings(engine: Engine, kind: str) -> Iterator[Finding]:
    try:
        answers = with_time_limit(lambda: _answers(engine, kind))
    except Exception as error:
        yield no_broker(error)
        return
    if answers:
        yield _progress(engine, kind)
    else:
        yield Finding(kind, "fault", "It does not answer.", f"Start `orchestrator {kind}`, or read its log.")


def _answers(engine: Engine, kind: str) -> bool:
    if kind == "triggers":
        with durable_queues.connect(engine, TRIGGER_QUEUE) as queue:
            return bool(queue.backlog().has_reader)

    def answered(served: worker_discovery.Served) -> bool:
        here = {queue for queue, names in served.items() if any(map(_is_here, names))}
        return BEAT_QUEUE in here if kind == "beat" else bool(here - {BEAT_QUEUE})

    return answered(worker_discovery.take(engine, answered, 0, _ANSWER_SECONDS))


def _is_here(worker: str) -> bool:
    return worker.partition("@")[2] == socket.gethostname()


def _progress(engine: Engine, kind: str) -> Finding:
    try:
        parts = with_time_limit(lambda: [liveness.is_progressing(engine, part) for part in _PARTS[kind]])
    except Exception as error:
        # A waiting worker holds the results of finished steps, which a restart would lose.
        message = f"It answers, but can do nothing without the database. {cause_of(error)}"
        remedy = "Restore the database, or the way to it."
        return Finding(kind, "warning" if kind == "worker" else "fault", message, remedy)
    # A reader of triggers may be on another host.
    if all(parts) or (kind == "triggers" and parts == [None]):
        return Finding(kind, "ok", "It is at work.")
    return Finding(kind, "fault", "It answers, but is making no progress.", "Read its log, and restart it.")
