"""A long upgrade says how far it is and what it waits for. A short one says nothing."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

import psycopg
import pytest
from sqlalchemy import event

from orchestrator.cli import stored_trail
from orchestrator.cli.processes import data_directory
from orchestrator.engine.commands import sealing
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.store.migrations import progress
from support.engines import Bench, empty_database
from support.waiting import PATIENCE

on_postgres = pytest.mark.parametrize("url", ["postgresql"], indirect=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    with empty_database(request.param, tmp_path) as url:
        yield url


@pytest.fixture
def released(url):
    with closing(Database(url)) as database:
        schema.upgrade(database, "0002")
        yield database


def add_events(database, count):
    """Two to a run."""
    with database.connect() as connection:
        connection.exec_driver_sql(f"""
            WITH RECURSIVE counted(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counted WHERE n + 1 < {count})
            INSERT INTO events SELECT 'run' || (n / 2), n + 1, n, '{{"kind":"run_paused"}}' FROM counted""")


def test_a_new_or_small_database_is_upgraded_in_silence(capsys, released):
    add_events(released, 100)
    schema.upgrade(released)
    assert capsys.readouterr() == ("", "")


def test_a_large_one_names_each_step_and_counts_its_rows(released, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_COUNT_EVERY_SECONDS", 0)
    add_events(released, 10_050)
    data_directory.upgrade(released, tmp_path)
    out, err = capsys.readouterr()
    steps = re.findall(r"^Step (\d+) of (\d+): [A-Z].+\.$", err, re.MULTILINE)
    assert out == "" and steps == [(str(number), str(len(steps))) for number in range(1, len(steps) + 1)]
    assert re.search(r"Step 4 of \d+: Index every run for search\.\n  Building the index\n", err)
    assert "  Events: 10,000 of 10,050\n  Events: 10,050 of 10,050\n" in err
    with released.connect() as connection:
        filled = "SELECT count(DISTINCT salt) FROM events WHERE kind = 'run_paused' AND listed_at = at"
        assert connection.exec_driver_sql(filled).scalar_one() == 10_050
        if released.is_sqlite:
            assert Path(f"{released.url.database}-wal").stat().st_size == 0
        else:
            known = "SELECT null_frac FROM pg_stats WHERE tablename = 'events' AND attname = 'listed_at'"
            assert connection.exec_driver_sql(known).scalar_one() == 0


def test_counts_are_some_seconds_apart(monkeypatch):
    said, clock = [], iter([0, 4, 5, 5, 9, 10, 10])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    counter = progress.Progress(said.append)
    for done in range(1, 5):
        counter.count("Runs", done, 4)
    assert said == ["  Runs: 2 of 4", "  Runs: 4 of 4"]


@on_postgres
@pytest.mark.parametrize(
    ("holding", "cause"),
    [("SELECT FROM runs", "an old process"), (f"SELECT pg_advisory_xact_lock({schema._MIGRATION_LOCK})", "another")],
)
def test_it_says_what_it_waits_for_before_it_does_any_work(released, url, monkeypatch, holding, cause):
    monkeypatch.setattr(schema, "_QUIET_WAIT", "10ms")
    monkeypatch.setattr(schema, "_MANY_EVENTS", 1)
    add_events(released, 2)
    said = SimpleQueue()
    with ThreadPoolExecutor() as threads, psycopg.connect(url) as other:
        other.execute(holding)
        upgrading = threads.submit(schema.upgrade, released, report=said.put)
        assert re.match(f"Waiting for .*{cause}", said.get(timeout=PATIENCE))
        other.rollback()
        upgrading.result(PATIENCE)
    schema.require_current(released)


@on_postgres
def test_the_servers_time_limits_do_not_apply(released, url, monkeypatch):
    monkeypatch.setattr(schema, "_MANY_EVENTS", 1)
    add_events(released, 2)
    limits = "SELECT setting FROM pg_settings WHERE name ~ '^(lock|statement|idle_in_transaction_session)_timeout'"
    seen = []
    with closing(Database(f"{url}?options=-cstatement_timeout%3D600s")) as limited:
        used = []
        event.listen(limited.pool, "begin", used.append)
        schema.upgrade(limited, report=lambda _: seen.append(used[-1].exec_driver_sql(limits).scalars().all()))
    assert seen[-1] == ["0", "0", "0"]


def test_sealing_a_long_trail_counts_its_entries(database, monkeypatch, capsys):
    bench = Bench(database, signing_key="k" * 32)
    assert (stored_trail.bring_up_to_date(bench.engine), capsys.readouterr().err) == (1, "")
    monkeypatch.setattr(progress, "_COUNT_EVERY_SECONDS", 0)
    monkeypatch.setattr(stored_trail, "_MANY_ENTRIES", 2)
    monkeypatch.setattr(sealing, "ENTRIES_PER_SEAL", 2)
    for name in ("ann", "bob", "cy"):
        bench.user(name)
    assert stored_trail.bring_up_to_date(bench.engine) == 3
    assert capsys.readouterr().err.splitlines()[1:] == ["  Entries: 2 of 3", "  Entries: 3 of 3"]
