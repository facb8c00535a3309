import logging

import pytest

from orchestrator.definition.model.nodes import ToolConfig
from orchestrator.tools import execution, registry, secrets
from orchestrator.tools.step import StepError
from support.outside.services import HttpService, set_channels


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """What a test registers or reads as a secret ends with it."""
    for name in registry.BUILT_IN:
        registry.find(name)
    monkeypatch.setattr(registry, "_tools", {name: registry.find(name) for name in registry.BUILT_IN})
    monkeypatch.setattr(secrets, "_known_secrets", frozenset())
    set_channels(monkeypatch)
    factory = logging.getLogRecordFactory()
    yield
    logging.setLogRecordFactory(factory)


@pytest.fixture
def call():
    def call(name, params=None, inserts=None, **config):
        config = ToolConfig(tool_name=name, params=params or {}, **config)
        return execution.execute(config, inserts or {}, registry.Context("run-1", "node-1", 2, "key-1"))

    return call


@pytest.fixture
def failure(call):
    def failure(*args, **kwargs):
        with pytest.raises(StepError) as caught:
            call(*args, **kwargs)
        return caught.value

    return failure


@pytest.fixture
def service():
    with HttpService() as service:
        yield service
