"""The schedule. Beat only sends ticks; each duty is idempotent, so any number of beats may run with no leader."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from celery import Celery, beat

from orchestrator.broker.celery_broker import CeleryBroker
from orchestrator.broker.interface import BEAT_QUEUE
from orchestrator.engine.commands import approved_changes
from orchestrator.engine.engine import Engine
from orchestrator.engine.liveness import Progress
from orchestrator_client.errors import Unavailable

from . import (
    alerts,
    audit,
    due_schedules,
    expired_signals,
    lost_work,
    recounts,
    retention,
    run_commands,
    seals,
    timers,
    unused_files,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Duty:
    name: str
    # One bounded pass, which returns how much it did.
    run: Callable[[Engine], int]
    # How many passes one process may have under way. A tick that finds them all busy is dropped.
    slots: int = 1
    # A duty that is off gets no ticks.
    is_on: Callable[[], bool] = lambda: True


DUTIES = [
    Duty("timers", timers.fire),
    Duty("recounts", recounts.count_again),
    Duty("lost_work", lost_work.sweep),
    Duty("run_commands", run_commands.sweep),
    Duty("schedules", due_schedules.start_runs),
    Duty("signals", expired_signals.erase),
    Duty("changes", approved_changes.settle_all),
    Duty("alerts", alerts.deliver, slots=4),
    Duty("audit", audit.list_new_entries),
    Duty("seals", seals.sign_and_seal),
    Duty("unused_files", unused_files.remove),
    Duty("retention", retention.remove_old, is_on=retention.is_on),
]
# One more than the duties can fill, so that a slow one holds up no other's tick.
THREADS = sum(duty.slots for duty in DUTIES) + 1
# Ticks pile up while their worker is down. The margin is for machines whose clocks differ.
_SHORTEST_EXPIRY_SECONDS = 30


class Scheduler(beat.Scheduler):
    """Keeps no file, and gives up on a tick as soon as we do on any message."""

    def setup_schedule(self) -> None:
        self.broker = CeleryBroker(self.app)
        self.update_from_dict(self.app.conf.beat_schedule)

    def apply_entry(self, entry: Any, producer: object = None) -> None:
        self.broker.send(BEAT_QUEUE, entry.task, [], **entry.options)

    def adjust(self, n: Any, drift: float = 0) -> Any:
        """Celery would wake 10 ms early, and spin until the tick is due."""
        return n

    @property
    def producer(self) -> Any:
        return None


def register(app: Celery, engine: Engine) -> None:
    tick = engine.settings.tick_seconds
    options = {"expires": max(_SHORTEST_EXPIRY_SECONDS, tick)}
    app.conf.beat_scheduler = f"{__name__}:Scheduler"
    app.conf.beat_schedule = {}
    for duty in DUTIES:
        task = f"orchestrator.tick.{duty.name}"
        app.task(name=task, shared=False, send_events=False)(_guarded(duty, engine))
        if duty.is_on():
            app.conf.beat_schedule[task] = {"task": task, "schedule": tick, "options": options}


def _guarded(duty: Duty, engine: Engine) -> Callable[[], int]:
    slots = threading.Semaphore(duty.slots)
    progress = Progress(engine, duty.name, engine.settings.tick_seconds)

    def tick() -> int:
        if not slots.acquire(blocking=False):
            return 0
        try:
            done = duty.run(engine)
            progress.note()
            return done
        except Unavailable as error:
            log.warning("The duty '%s' waits: %s", duty.name, error.message)
            return 0
        finally:
            slots.release()

    return tick
