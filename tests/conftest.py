import gc
import os
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, settings

from orchestrator.api.app import create_app
from orchestrator.engine.identity import api_keys
from support import selection
from support.engines import Bench
from support.servers.databases import SharedDatabases
from support.surfaces import shared_routes
from support.surfaces.control import OverSocket, dev_with_socket

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
shared_routes.install()
gc.set_threshold(50_000)  # As the `orchestrator` program does.

# The developer's own settings must not reach a test, least of all their Slack channel.
for name in list(os.environ):
    if name.startswith(("ORCHESTRATOR_", "RESEND_", "SLACK_", "CELERY_")) or name == "ALERT_EMAIL":
        del os.environ[name]


@pytest.fixture(scope="session")
def databases(tmp_path_factory):
    with SharedDatabases(tmp_path_factory.mktemp("store")) as shared:
        yield shared


@pytest.fixture(params=["sqlite", "postgresql"])
def shared_database(request, databases):
    """Parametrize this one indirectly to run a test on one kind alone."""
    return databases.emptied(request.param)


@pytest.fixture
def database(shared_database):
    """An empty database with the current schema, once on SQLite and once on PostgreSQL."""
    return shared_database


@pytest.fixture
def bench(database):
    return Bench(database)


def pytest_addoption(parser):
    parser.addoption("--no-servers", action="store_true", help="Leave out the tests that need a server.")


def pytest_collection_modifyitems(config, items):
    items[:] = selection.slowest_files_first(items)
    if config.getoption("no_servers"):
        config.hook.pytest_deselected(items=[item for item in items if selection.needs_a_server(item)])
        items[:] = [item for item in items if not selection.needs_a_server(item)]


def pytest_collection_finish():
    gc.freeze()  # The modules and the collected tests stay to the end, so no collection needs to visit them.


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
        token = api_keys.create(bench.engine, bench.admin, name, capabilities).token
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
