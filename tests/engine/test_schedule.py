from types import SimpleNamespace

from orchestrator.beat import schedule
from orchestrator.broker.celery_broker import MEMORY_URL, create_app
from orchestrator.settings import Settings


def test_beat_sleeps_until_a_tick_is_due():
    app = create_app(MEMORY_URL)
    schedule.register(app, SimpleNamespace(settings=Settings(tick_seconds=60)))
    scheduler = schedule.Scheduler(app)
    sleep = scheduler.tick()
    assert min(entry.is_due().next for entry in scheduler.schedule.values()) <= sleep < 61
