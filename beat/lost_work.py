"""Duty: find work whose worker or message was lost, and queue it again."""

from itertools import groupby

from orchestrator.broker.interface import Message
from orchestrator.engine.commands import steps
from orchestrator.engine.engine import Engine
from orchestrator.store.lists import listings
from orchestrator.store.monitoring import gauges
from orchestrator.store.runs import queue

from .run_isolation import RunIsolation

_BATCH = 1_000
_MOST_BATCHES = 20


def sweep(engine: Engine) -> int:
    """Returns how many steps were taken from lost workers."""
    now = engine.now()
    _send_markers(engine, now)
    return _recover(engine, now) if _has_swept_for_a_lease(engine, now) else 0


def resend(engine: Engine, name: str, sent_before: float) -> int:
    """Publishes again the queue's unclaimed work whose message was sent before a marker that has now arrived."""
    total, isolation = 0, RunIsolation(engine, "Sending lost messages again")
    while True:
        now = max(engine.now(), sent_before)
        with engine.database.connect() as connection:
            lost = queue.take_unclaimed(connection, name, sent_before, now, _BATCH)
        messages: list[Message] = []
        for run_id, of_run in groupby(lost, lambda each: each[0]):
            with isolation.of(run_id), engine.database.connect() as connection:
                for run in listings.runs_by_id(connection, [run_id]).values():
                    graph = engine.graph(connection, run.workflow_id, run.version)
                    messages += [Message.of(graph, run, work) for _, work in of_run]
        engine.broker.publish(messages)
        total += len(lost)
        if len(lost) < _BATCH:
            return total


def restart(engine: Engine) -> None:
    """For a process that is the only worker and holds the broker in its memory: whatever was under way is lost."""
    now = engine.now()
    with engine.database.connect() as connection:
        names = queue.oldest_messages(connection)
    for name in names:
        resend(engine, name, now)
    while _recover(engine, float("inf")):
        pass


def _send_markers(engine: Engine, now: float) -> None:
    """Sends a marker through each queue once per lease. Older messages not seen before it arrives were lost."""
    a_lease_ago = now - engine.settings.lease_seconds
    with engine.database.connect() as connection:
        suspect = [name for name, sent_at in queue.oldest_messages(connection).items() if sent_at <= a_lease_ago]
        ours = [name for name in suspect if gauges.write(connection, f"marker:{name}", now, if_at_most=a_lease_ago)]
    for name in ours:
        # A message that was sent just ahead of the marker may still be on its way to another worker.
        engine.broker.send_marker(name, now - engine.settings.lease_seconds / 2)


def _has_swept_for_a_lease(engine: Engine, now: float) -> bool:
    """Whether sweeps have run for a whole lease. A gap may have been an outage, in which nobody could renew."""
    lease, tick = engine.settings.lease_seconds, engine.settings.tick_seconds
    with engine.database.connect() as connection:
        last = gauges.read(connection, gauges.LAST_SWEEP)
        if last is None or now - last > max(lease / 2, 3 * tick):
            gauges.write(connection, gauges.STEADY_SINCE, now)
        gauges.write(connection, gauges.LAST_SWEEP, now, if_at_most=now)
        return now - (gauges.read(connection, gauges.STEADY_SINCE) or now) >= lease


def _recover(engine: Engine, expired_by: float) -> int:
    recovered, isolation = 0, RunIsolation(engine, "Recovering lost work")
    for _ in range(_MOST_BATCHES):
        skipped = len(isolation.skipped)
        with engine.database.connect() as connection:
            expired = queue.expired(connection, expired_by, _BATCH, isolation.skipped)
        for run_id, work in expired:
            if run_id not in isolation.skipped:
                with isolation.of(run_id):
                    recovered += steps.expire_lease(engine, run_id, work)
        # Only a full batch with newly skipped runs can hide other runs from every pass.
        if len(expired) < _BATCH or len(isolation.skipped) == skipped:
            break
    return recovered
