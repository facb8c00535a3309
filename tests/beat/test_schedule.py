import threading
from types import SimpleNamespace

from orchestrator.beat import schedule
from orchestrator.broker.celery_broker import MEMORY_URL, create_app
from orchestrator.settings import Settings
from support.waiting import wait_until


def test_beat_sleeps_until_a_tick_is_due():
    app = create_app(MEMORY_URL)
    schedule.register(app, SimpleNamespace(settings=Settings(tick_seconds=60)))
    scheduler = schedule.Scheduler(app)
    sleep = scheduler.tick()
    assert min(entry.is_due().next for entry in scheduler.schedule.values()) <= sleep < 61


def test_a_duty_that_hangs_or_fails_holds_up_no_other(bench, monkeypatch):
    passes, go_on = [], threading.Event()

    def duty(name, then):
        return schedule.Duty(name, lambda engine: (passes.append(name), then()))

    duties = [duty("hangs", go_on.wait), duty("fails", lambda: 1 / 0), duty("works", int)]
    monkeypatch.setattr(schedule, "DUTIES", duties)
    monkeypatch.setattr(schedule, "Progress", lambda *_: SimpleNamespace(note=int))
    schedule.register(app := create_app(MEMORY_URL), bench.engine)

    def ticked_enough():
        app.tasks[schedule.TICK_TASK]("hangs", "fails", "works", "unknown")
        return passes.count("fails") > 2 and passes.count("works") > 2

    try:
        wait_until(ticked_enough)
        assert passes.count("hangs") == 1
    finally:
        go_on.set()


def test_a_tick_that_the_first_release_sent_still_runs_its_duty(bench, monkeypatch):
    passes, names = [], ["timers", "lost_work", "alerts", "retention"]
    monkeypatch.setattr(schedule, "DUTIES", [schedule.Duty(name, lambda _, n=name: passes.append(n)) for name in names])
    monkeypatch.setattr(schedule, "Progress", lambda *_: SimpleNamespace(note=int))
    schedule.register(app := create_app(MEMORY_URL), bench.engine)
    for count, name in enumerate(names, 1):
        app.tasks[f"orchestrator.tick.{name}"].apply().get()
        wait_until(lambda count=count: len(passes) == count)
    assert passes == names
