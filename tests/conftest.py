import os
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, settings

from orchestrator.api.app import create_app
from orchestrator.engine.identity import users
from orchestrator.store.tables import metadata
from support.control import OverSocket, dev_with_socket
from support.engines import Bench, migrated_database

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

# The developer's own settings must not reach a test, least of all their Slack channel.
for name in list(os.environ):
    if name.startswith(("ORCHESTRATOR_", "RESEND_", "SLACK_", "CELERY_")) or name == "ALERT_EMAIL":
        del os.environ[name]


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def shared_database(request, tmp_path_factory):
    with migrated_database(request.param, tmp_path_factory.mktemp("store")) as database:
        yield database


@pytest.fixture
def database(shared_database):
    """An empty database with the current schema, once on SQLite and once on PostgreSQL."""
    with shared_database.transaction() as connection:
        for table in metadata.sorted_tables:
            connection.execute(table.delete())
    return shared_database


@pytest.fixture
def bench(database):
    return Bench(database)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Tests feed in lone surrogates, and xdist dies on a report whose captured log holds one."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@pytest.fixture
def rest(bench):
    """Gives a REST client with a key of that user."""
    app = create_app(bench.engine, dev=False)

    def client(name="admin", capabilities=None):
        token = users.create_key(bench.engine, bench.admin, name, capabilities).token
        return TestClient(app, headers={"Authorization": f"Bearer {token}"})

    return client


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with dev_with_socket(tmp_path_factory.mktemp("dev")) as server:
        yield server
        assert "Traceback" not in server.output()


@pytest.fixture
def control(dev):
    with closing(OverSocket(dev.socket_path)) as connection:
        yield connection
