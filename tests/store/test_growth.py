"""Lists and votes do no more work in the database as runs and approvers grow."""

from collections import Counter
from contextlib import contextmanager

import pytest

from orchestrator.engine.identity import access
from orchestrator.store.lists import gate_lists, listings, search
from orchestrator.store.runs.batch import Batch
from support.flows import gate, roles, sequence, users


@contextmanager
def work_done(connection):
    """Counts the rows that PostgreSQL reads, or the instructions that SQLite runs."""
    done = Counter()
    if connection.dialect.name == "sqlite":
        driver = connection.connection.driver_connection
        driver.set_progress_handler(lambda: done.update(work=1), 10)
        yield done
        driver.set_progress_handler(None, 0)
        return
    read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = 'public'::regnamespace"""
    before = connection.exec_driver_sql(read).scalar_one()
    yield done
    done["work"] = int(connection.exec_driver_sql(read).scalar_one() - before)


def renamed(row, old, new):
    return {name: value.replace(old, new) if isinstance(value, str) else value for name, value in row.items()}


def copy(bench, run_id, numbers):
    with bench.engine.database.transaction() as connection:
        for table in (listings.runs, listings.asked, listings.gates):
            owner = table.primary_key.columns[0]
            rows = connection.execute(table.select().where(owner == run_id)).mappings().all()
            connection.execute(table.insert(), [renamed(row, run_id, f"{n:024}") for n in numbers for row in rows])
        connection.exec_driver_sql("ANALYZE")


def test_a_page_costs_no_more_for_somebody_who_sees_only_runs_that_asked_their_role(bench):
    reader, run_id = bench.user("ann", "finance"), bench.start(sequence(gate(approvers=roles("finance"))))

    def costs():
        with bench.engine.database.snapshot() as connection:
            scope = access.scope(connection, bench.now, reader)
            everything = search.prepare(connection, [])
            with work_done(connection) as of_runs:
                for status in (None, "paused"):
                    page = listings.page_of_runs(
                        connection, scope, status=status, search=everything, parent_id=None, before=None, limit=20
                    )
                    assert len(page) == 20
            with work_done(connection) as of_gates:
                assert len(gate_lists.human_gates(connection, scope, "opened_at", None, 20)) == 20
        return of_runs["work"], of_gates["work"]

    copy(bench, run_id, range(2_500))
    few = costs()
    copy(bench, run_id, range(2_500, 10_000))
    for before, after in zip(few, costs(), strict=True):
        assert 0 < after < 1.5 * before


@pytest.mark.parametrize("shared_database", ["sqlite"], indirect=True)
def test_what_a_vote_writes_does_not_grow(bench, monkeypatch):
    voter, written, write = bench.user("voter0"), Counter(), Batch.write

    def counted(batch, connection):
        written.update({table.name: len(rows) for (_, table), rows in batch.writes.items()})
        return write(batch, connection)

    monkeypatch.setattr(Batch, "write", counted)
    bench.user("voter1")
    for size in (50, 500):
        run_id = bench.start(sequence(gate(approvers=users(*(f"voter{n}" for n in range(size))), min_approvals=2)))
        written.clear()
        bench.decide(run_id, by=voter)
        assert written == {"gates": 1, "receipts": 1, "events": 1, "vote_times": 1}
