"""The schedule. Beat only sends ticks; each duty is idempotent, so any number of beats may run with no leader."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
    # How many passes one process may have under way. A tick that finds them all busy skips the duty.
    slots: int = 1
    # A duty that is off is not named in a tick.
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
TICK_TASK = "orchestrator.tick"
# Release 0.1 sent each of these as `orchestrator.tick.<duty>`. Its ticks may still be in the broker after an upgrade.
_DUTIES_WITH_OWN_TASK = ("timers", "lost_work", "alerts", "retention")
# Ticks pile up while their worker is down. The margin is for machines whose clocks differ.
_SHORTEST_EXPIRY_SECONDS = 30


class Scheduler(beat.Scheduler):
    """Keeps no schedule file, and gives up publishing a tick as quickly as for any other message."""

    def setup_schedule(self) -> None:
        self.broker = CeleryBroker(self.app)
        self.update_from_dict(self.app.conf.beat_schedule)

    def apply_entry(self, entry: Any, producer: object = None) -> None:
        self.broker.send(BEAT_QUEUE, entry.task, list(entry.args), **entry.options)

    def adjust(self, n: Any, drift: float = 0) -> Any:
        """Celery would wake 10 ms early, and spin until the tick is due."""
        return n

    @property
    def producer(self) -> Any:
        return None


def register(app: Celery, engine: Engine) -> None:
    """One message names all the duties. Each then runs on a thread of its own, so a slow one holds up no other."""
    threads = ThreadPoolExecutor(sum(duty.slots for duty in DUTIES), thread_name_prefix="duty")
    passes = {duty.name: _Passes(duty, engine, threads) for duty in DUTIES}

    @app.task(name=TICK_TASK, shared=False, send_events=False)
    def tick(*names: str) -> None:
        for name in filter(passes.__contains__, names):  # A newer beat may know further duties.
            passes[name].begin()

    for name in _DUTIES_WITH_OWN_TASK:

        @app.task(name=f"{TICK_TASK}.{name}", shared=False, send_events=False)
        def tick_one(name: str = name) -> None:
            tick(name)

    seconds = engine.settings.tick_seconds
    entry = {"task": TICK_TASK, "args": [duty.name for duty in DUTIES if duty.is_on()], "schedule": seconds}
    app.conf.beat_scheduler = f"{__name__}:Scheduler"
    app.conf.beat_schedule = {TICK_TASK: entry | {"options": {"expires": max(_SHORTEST_EXPIRY_SECONDS, seconds)}}}


class _Passes:
    """One duty's passes in this process."""

    def __init__(self, duty: Duty, engine: Engine, threads: ThreadPoolExecutor) -> None:
        self._duty, self._engine, self._threads = duty, engine, threads
        self._slots = threading.Semaphore(duty.slots)
        self._progress = Progress(engine, duty.name, engine.settings.tick_seconds)

    def begin(self) -> None:
        if self._slots.acquire(blocking=False):
            self._threads.submit(self._run)

    def _run(self) -> None:
        try:
            self._duty.run(self._engine)
            self._progress.note()
        except Unavailable as error:
            log.warning("The duty '%s' waits: %s", self._duty.name, error.message)
        except Exception:
            log.exception("The duty '%s' failed. The next tick tries it again.", self._duty.name)
        finally:
            self._slots.release()
