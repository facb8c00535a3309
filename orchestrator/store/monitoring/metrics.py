"""How the fleet is doing, in numbers. It reads live rows and indexes, and no run's history."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from orchestrator.store import tables
from orchestrator.store.audit import receipts, seals
from orchestrator.store.composition import schedules, signals
from orchestrator.store.messages import dead_letters, outbox
from orchestrator.store.monitoring import gauges
from orchestrator.store.runs import queue, sent_tasks
from orchestrator.store.tables.open_gates import IS_STALLED

_LIVE_STATUSES = ("pending", "running", "paused")


@dataclass(frozen=True)
class Waiting:
    count: int = 0
    longest_seconds: float = 0


@dataclass(frozen=True)
class FleetMetrics:
    runs: dict[str, int]
    queues: dict[str, Waiting]
    running_steps: int
    overdue_tasks: Waiting
    gates: dict[str, Waiting]
    stalled_gates: int
    timer_lag_seconds: float
    # None if beat has never run.
    since_sweep_seconds: float | None
    recoveries: int
    pending_alerts: Waiting
    failing_alerts: int
    failed_alerts: int
    dead_letters: int
    unsealed_seconds: float
    unsigned_receipts: int
    signal_waits: Waiting
    kept_signals: int
    schedules: schedules.Counts
    runs_awaiting_turn: int
    # Commands between runs. The age counts from when beat should have delivered the oldest.
    run_commands: Waiting


def read(connection: Connection, now: float) -> FleetMetrics:
    def age(since: float | None) -> float:
        return 0 if since is None else max(0, round(now - since, 3))

    runs, gates, work, alerts = tables.runs.c, tables.gates.c, tables.queue.c, tables.outbox.c
    live = select(runs.status, func.count()).where(runs.status.in_(_LIVE_STATUSES)).group_by(runs.status)
    open_gates = select(gates.external, func.count(), func.min(gates.opened_at)).group_by(gates.external)
    by_kind = {external: Waiting(count, age(since)) for external, count, since in connection.execute(open_gates)}
    timers = [select(func.min(each.due_at)).where(each.due_at.is_not(None)) for each in (work, gates)]
    unsent, unsent_since = connection.execute(
        select(func.count(), func.min(alerts.created_at)).where(alerts.due_at.is_not(None))
    ).one()
    overdue, overdue_since = sent_tasks.count_overdue(connection, now)
    waits, waits_since = signals.count_waits(connection)
    commands, commands_due = connection.execute(select(func.count(), func.min(tables.commands.c.due_at))).one()
    awaiting_turn = select(func.count()).select_from(tables.tickets).where(~tables.tickets.c.has_turn)
    last_sweep = gauges.read(connection, gauges.LAST_SWEEP)
    return FleetMetrics(
        runs=dict.fromkeys(_LIVE_STATUSES, 0) | dict(connection.execute(live).all()),
        queues={name: Waiting(count, age(since)) for name, (count, since) in queue.depths(connection).items()},
        running_steps=connection.execute(select(func.count()).where(work.lease_until.is_not(None))).scalar_one(),
        overdue_tasks=Waiting(overdue, age(overdue_since)),
        gates={"human": by_kind.get(False, Waiting()), "external": by_kind.get(True, Waiting())},
        stalled_gates=connection.execute(select(func.count()).select_from(tables.gates).where(IS_STALLED)).scalar_one(),
        timer_lag_seconds=max(age(connection.scalar(first)) for first in timers),
        since_sweep_seconds=None if last_sweep is None else age(last_sweep),
        recoveries=int(gauges.read(connection, gauges.RECOVERIES) or 0),
        pending_alerts=Waiting(unsent, age(unsent_since)),
        failing_alerts=outbox.count_failing(connection),
        failed_alerts=outbox.count_given_up(connection),
        dead_letters=dead_letters.count(connection),
        unsealed_seconds=age(seals.waiting_since(connection)),
        unsigned_receipts=receipts.count_unsigned(connection),
        signal_waits=Waiting(waits, age(waits_since)),
        kept_signals=signals.count_kept(connection),
        schedules=schedules.counts(connection, now),
        runs_awaiting_turn=connection.execute(awaiting_turn).scalar_one(),
        run_commands=Waiting(commands, age(commands_due)),
    )
