"""What a step asks of the database, counted at the driver. It must not grow with anything."""

import gc
import sqlite3
from collections import Counter
from contextlib import contextmanager

import psycopg
import pytest

from orchestrator.beat import lost_work, run_commands, timers
from orchestrator.engine.commands import steps
from orchestrator.patches.psycopg_prepared import QuickConnection
from orchestrator.store import tables
from support.families import children, each, inline
from support.flows import edge, flow, gate, put, sequence

# A smaller state is read whole, with its run.
NOT_SMALL = {"ballast": "x" * 3000}


@pytest.fixture
def cost(bench, monkeypatch):
    """Counts statements, the rows that they return, and their size both ways."""
    counted = Counter()

    def count(kind, thing):
        counted.update({kind: 1, "bytes": len(str(thing))})
        return thing

    def execute(cursor, query, params=None, _execute=psycopg.Cursor.execute, **options):
        count("statements", (query, params))
        _execute(cursor, query, params, **options)
        if result := cursor.pgresult:
            for row in range(result.ntuples):
                count("rows", [result.get_value(row, column) for column in range(result.nfields)])
        return cursor

    def with_a_cursor(connection, statement, parameters):
        return psycopg.RawCursor(connection).execute(statement, parameters).fetchall()

    def connect(*args, _connect=sqlite3.dbapi2.connect, **options):
        connection = _connect(*args, **options)
        connection.set_trace_callback(lambda statement: count("statements", statement))
        connection.row_factory = lambda _, row: count("rows", row)
        return connection

    @contextmanager
    def counting():
        counted.clear()
        yield (result := Counter())
        result.update(counted)
        assert result["statements"]

    monkeypatch.setattr(psycopg.Cursor, "execute", execute)
    monkeypatch.setattr(QuickConnection, "rows", with_a_cursor)
    monkeypatch.setattr(sqlite3.dbapi2, "connect", connect)
    bench.engine.database.close()
    yield counting
    bench.engine.database.close()


def one_step(bench, cost):
    with cost() as counted:
        assert steps.finish(bench.engine, bench.claim(), steps.Outcome({"small": 1})).recorded
    return counted


def assert_same(small, large):
    assert (large["statements"], large["rows"]) == (small["statements"], small["rows"])
    assert large["bytes"] < 1.1 * small["bytes"]


def assert_same_reads(bench, small, large):
    """For commands that write to the search index, where SQLite runs a varying number of statements of its own."""
    assert large["rows"] == small["rows"]
    assert bench.engine.database.is_sqlite or large["statements"] == small["statements"]


def test_cost_does_not_grow_with_history(bench, cost):
    bench.start(sequence(*(put(f"n{number}") for number in range(200))), NOT_SMALL, work=False)
    costs = [one_step(bench, cost) for _ in range(199)]
    assert_same(costs[2], costs[-1])


def test_cost_does_not_grow_with_width(bench, cost):
    def fan_out(width):
        names = [f"n{number}" for number in range(width)]
        bench.broker.messages.clear()
        bench.start(flow([*map(put, names), put("join")], [edge(name, "join") for name in names]), work=False)
        return [one_step(bench, cost) for _ in range(3)][-1]

    assert_same(fan_out(10), fan_out(1000))


def test_cost_does_not_grow_with_the_states_size(bench, cost):
    def with_state(state):
        bench.broker.messages.clear()
        bench.start(sequence(put("a"), put("b", copy="{other}"), put("c")), state | {"other": 1}, work=False)
        return one_step(bench, cost)

    assert_same(
        with_state(NOT_SMALL), with_state({"large": "x" * 2**20} | {f"key{number}": 1 for number in range(2000)})
    )


def test_a_small_state_spares_a_statement(bench, cost):
    def statements(state):
        bench.broker.messages.clear()
        bench.start(sequence(put("a"), put("b", copy="{other}")), state | {"other": 1}, work=False)
        return one_step(bench, cost)["statements"]

    assert statements({}) == statements(NOT_SMALL) - 1


def test_a_tick_and_a_decision_cost_no_more_with_parked_runs(bench, cost):
    workflow_id = bench.save(sequence(gate(deadline_seconds=3600), put("after")))

    def with_more_parked(runs):
        run_id = [bench.start(workflow_id) for _ in range(runs)][-1]
        lost_work.sweep(bench.engine)
        with cost() as counted:
            timers.fire(bench.engine)
            lost_work.sweep(bench.engine)
            bench.decide(run_id)
        return counted

    assert_same(with_more_parked(2), with_more_parked(200))


def test_an_items_end_costs_no_more_in_a_longer_list(bench, cost):
    def among(items):
        run_id = bench.start(sequence(each(inline(gate()), max_parallel=2)), {"things": [0] * items} | NOT_SMALL)
        first = children(bench, run_id)[0]
        with cost() as counted:
            bench.decide(first)
        return counted

    assert_same_reads(bench, among(10), among(2000))


def test_a_tick_and_passing_a_turn_cost_no_more_with_waiting_runs(bench, cost):
    workflow_id = bench.save(sequence(gate(), concurrency={"limit": 1}))
    line = []

    def with_more_waiting(runs):
        line.extend(bench.start(workflow_id) for _ in range(runs))
        with cost() as counted:
            run_commands.sweep(bench.engine)
            bench.decide(line.pop(0))
        return counted

    assert_same_reads(bench, with_more_waiting(4), with_more_waiting(40))


def test_an_ended_run_leaves_no_live_rows(bench):
    document = flow([put("a"), gate(), put("join")], [edge("a", "join"), edge("review", "join")])
    bench.decide(bench.start(document))
    with bench.engine.database.connect() as connection:
        for table in (tables.queue, tables.gates, tables.inbox, tables.joins):
            assert connection.execute(table.select()).all() == []


def test_a_run_is_freed_when_its_command_ends_and_not_by_the_garbage_collector(bench):
    workflow_id = bench.save(sequence(put("before", copy="{text}"), gate(), put("after", copy="{text}")))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        bench.decide(bench.start(workflow_id, {"text": "a large value"}))
        gc.collect()
        held = [each for each in gc.garbage if isinstance(each, dict) and "a large value" in map(str, each.values())]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert held == []
