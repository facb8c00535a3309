"""Builds an engine from settings."""

from orchestrator.alerts.settings import AlertSettings
from orchestrator.broker.celery_broker import CeleryBroker, create_app
from orchestrator.engine.engine import Engine
from orchestrator.engine.traces import switch
from orchestrator.settings import Settings
from orchestrator.store.database import Database


def build(settings: Settings) -> Engine:
    """Connects to nothing yet."""
    database = Database(
        settings.required("database_url"),
        answer_seconds=settings.database_timeout_seconds,
        prepare=settings.database_prepared_statements,
    )
    broker = CeleryBroker(create_app(settings.required("broker_url"), settings.broker_transport_options))
    engine = Engine(database, broker, settings, alerting=AlertSettings.load().any_channel)
    engine.tracer = switch.tracer()
    return engine


def celery_broker(engine: Engine) -> CeleryBroker:
    assert isinstance(engine.broker, CeleryBroker)
    return engine.broker
