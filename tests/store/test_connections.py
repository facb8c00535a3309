"""Connections are kept out of the pool between uses, and must behave as the pool's own do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import psycopg
import pytest

from orchestrator.errors import Unavailable
from orchestrator.store.monitoring import gauges
from support.engines import POSTGRES_URL
from support.waiting import PATIENCE

on_postgresql = pytest.mark.parametrize("shared_database", ["postgresql"], indirect=True)


def test_a_transaction_that_was_left_open_is_rolled_back(database):
    with database.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        gauges.write(connection, "stray", 1)
    with database.connect() as connection:
        assert gauges.read(connection, "stray") is None


@on_postgresql
def test_after_a_restart_only_one_command_meets_a_lost_connection(database):
    with ExitStack() as stack:
        connections = [stack.enter_context(database.connect()) for _ in range(4)]
        pids = [each.exec_driver_sql("SELECT pg_backend_pid()").scalar_one() for each in connections]
    with psycopg.connect(POSTGRES_URL) as admin:
        admin.execute("SELECT pg_terminate_backend(pid, 60000) FROM unnest(%s::int[]) AS pid", [pids])
    with pytest.raises(Unavailable):
        database.ping()
    with ExitStack() as stack:
        connections = [stack.enter_context(database.connect()) for _ in range(4)]
        assert [each.exec_driver_sql("SELECT 1").scalar_one() for each in connections] == [1] * 4


@on_postgresql
def test_a_thread_that_waits_for_a_connection_gets_the_first_that_is_free(database, monkeypatch):
    waiting = Event()
    with ThreadPoolExecutor(1) as threads, ExitStack() as held:
        for _ in range(15):
            held.enter_context(database.connect())
        with database.connect():
            monkeypatch.setattr(database.pool, "connect", lambda take=database.pool.connect: waiting.set() or take())
            pinged = threads.submit(database.ping)
            assert waiting.wait(PATIENCE)
        assert pinged.exception(PATIENCE) is None
