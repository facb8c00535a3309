import subprocess
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from orchestrator.errors import SetupError
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.store.tables import metadata
from support.engines import empty_database
from support.servers.processes import PROGRAM, cli, free_port

# Alembic's comparison overlooks an index's WHERE, collations and primary keys, so the catalogues are compared too.
CATALOGUE = {
    "sqlite": [
        "SELECT tbl_name, name, sql FROM sqlite_master WHERE type IN ('index', 'trigger') OR sql LIKE '%VIRTUAL%'",
        "SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'",
    ],
    "postgresql": [
        "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'",
        "SELECT table_name, column_name, ordinal_position, data_type, is_nullable, collation_name, column_default "
        "FROM information_schema.columns WHERE table_schema = 'public'",
    ],
}


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    with empty_database(request.param, tmp_path) as url:
        yield url


@pytest.fixture
def blank(url):
    with closing(Database(url)) as database:
        yield database


def catalogue(database):
    with database.connect() as connection:
        found = [row for query in CATALOGUE[connection.dialect.name] for row in connection.exec_driver_sql(query)]
    return {tuple(row) for row in found if row[0] != "alembic_version"}


def test_the_migrations_equal_the_schema(blank):
    with blank.transaction() as connection:
        metadata.create_all(connection)
    declared = catalogue(blank)
    with blank.transaction() as connection:
        metadata.drop_all(connection)

    schema.upgrade(blank)
    assert catalogue(blank) == declared
    with blank.connect() as connection:
        # SQLite's full-text tables are made by plain SQL, and only the catalogue has them.
        options = {"include_name": lambda name, *_: not (name or "").startswith(("search_index", "search_words_by"))}
        options["include_object"] = lambda _, name, *__: name != "search_words_by_word"
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


def test_several_processes_may_upgrade_at_once(url, blank, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", url)
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    upgrades = [subprocess.Popen([PROGRAM, "db", "upgrade"], **piped) for _ in range(3)]
    assert [each.communicate(timeout=60)[0] for each in upgrades] == ["The schema is up to date.\n"] * 3
    schema.require_current(blank)


def test_an_upgrade_that_is_cut_short_leaves_nothing(blank, monkeypatch):
    def cut_short(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("alembic.op.create_index", cut_short)
        schema.upgrade(blank)
    assert catalogue(blank) == set()
    schema.upgrade(blank)
    schema.require_current(blank)


def test_an_older_schema_is_refused(blank):
    with pytest.raises(SetupError, match="orchestrator db upgrade"):
        schema.require_current(blank)


@pytest.mark.parametrize("use", [schema.require_current, schema.upgrade])
def test_a_newer_schema_is_refused(blank, use):
    schema.upgrade(blank)
    with blank.connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'tomorrow'")
    with pytest.raises(SetupError, match="newer release"):
        use(blank)


@pytest.mark.parametrize("command", ["serve", "worker", "beat"])
def test_a_fleets_processes_refuse_an_older_schema(tmp_path, command):
    with empty_database("postgresql", tmp_path) as url:
        env = {
            "ORCHESTRATOR_DATABASE_URL": url,
            "ORCHESTRATOR_BROKER_URL": f"redis://127.0.0.1:{free_port()}",
            "ORCHESTRATOR_SIGNING_KEY": "k" * 32,
        }
        ended = cli(command, env=env)
    assert ended.returncode == 1
    assert "orchestrator db upgrade" in ended.stderr
    assert "Traceback" not in ended.stderr
