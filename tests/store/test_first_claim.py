"""PostgreSQL claims a first attempt with one statement. These tests hold that statement to the core's rule."""

import json
import threading

import pytest

from orchestrator.core.trace import Trace
from orchestrator.engine.commands import runs, steps
from orchestrator.store import rows, tables
from orchestrator.store.runs import first_claim
from support.engines import Bench
from support.engines import first_claim as expected_by
from support.families import commands_lost, each, inline
from support.flows import edge, flow, gate, put, sequence, tool
from support.waiting import wait_until

# Text that a careless edit of the stored JSON would reorder, round or mistake for the step's own fields.
AWKWARD = {"z": 1, "a": {"phase": "ready", "attempts": 0}, "big": 10**15 + 1, "small": 1e-7, "text": 'é"\\😀'}

pytestmark = pytest.mark.parametrize("shared_database", ["postgresql"], indirect=True)


def stored(connection):
    """Both tables that a claim writes, with each body as a record, and each step's values in their order."""
    run_rows = [
        {**row._mapping, "body": rows.run_of((row.body, row.revision))}
        for row in connection.execute(tables.runs.select())
    ]
    work_rows = [
        {**row._mapping, "body": rows.WORK.load(row.body), "order": json.dumps(rows.WORK.load(row.body).inserts)}
        for row in connection.execute(tables.queue.select())
    ]
    return sorted(run_rows, key=lambda row: row["id"]), sorted(
        work_rows, key=lambda row: (row["run_id"], row["number"])
    )


def by_statement(bench: Bench, message):
    """Whether the statement claims the step, and what it would leave. It is rolled back."""
    run_id, _, number = message.activation_id.rpartition("-")
    terms = first_claim.Terms("task", "nonce", bench.now, bench.engine.settings.lease_seconds, message.timeout_seconds)
    with bench.engine.database.connect() as connection:
        before = stored(connection)
        connection.exec_driver_sql("BEGIN")
        claimed = first_claim.claim(connection, run_id, int(number), terms)
        after = stored(connection)
        connection.exec_driver_sql("ROLLBACK")
    assert claimed or after == before
    return claimed, after


def pending(bench):
    bench.start(sequence(put("a", value="{value}")), {"value": AWKWARD}, work=False)


def with_no_timeout(bench):
    bench.start(sequence(tool("a", "set", timeout_seconds=None)), work=False)


def running(bench):
    bench.start(flow([put("a"), put("b")]), work=False)
    bench.claim("a")


def beside_an_open_gate(bench):
    bench.start(flow([gate(), put("a"), put("join")], [edge("review", "join"), edge("a", "join")]), work=False)


def with_a_large_state(bench):
    bench.start(sequence(put("a")), {"ballast": "x" * 3000}, work=False)


@pytest.mark.parametrize("arrange", [pending, with_no_timeout, running, beside_an_open_gate, with_a_large_state])
def test_it_leaves_what_the_core_would(bench, arrange):
    arrange(bench)
    bench.now += 1.234567
    [message] = bench.broker.messages
    claimed, left = by_statement(bench, message)
    by_core = steps.claim(bench.engine, message.activation_id, "task", "nonce")
    with bench.engine.database.connect() as connection:
        assert left == stored(connection)
    assert claimed.records.run.revision == by_core.known.records.run.revision
    assert claimed.records.state.peek("value") == by_core.known.records.state.peek("value")


def claimed_already(bench, run_id):
    steps.claim(bench.engine, f"{run_id}-1", "task", "nonce")


def recovered(bench, run_id):
    steps.recover(bench.engine, run_id, steps.claim(bench.engine, f"{run_id}-1", "task").known.records.work[1])


def waiting_to_retry(bench, run_id):
    steps.finish(bench.engine, steps.claim(bench.engine, f"{run_id}-1", "task"), steps.Outcome(error="Not yet"))


def cancelled(bench, run_id):
    runs.cancel(bench.engine, bench.admin, run_id)


def failed(bench, run_id):
    steps.finish(bench.engine, bench.claim("b"), steps.Outcome(error="Broken", permanent=True))


def changed_by_a_clock_that_is_ahead(bench, run_id):
    bench.now -= 1


def traced(bench, run_id):
    def trace(turn):
        turn.run.trace = Trace("1" * 32, "2" * 16, bench.now, None, True)
        turn.write_state({"note": 1})

    bench.engine.change(run_id, trace)


@pytest.mark.parametrize(
    "change",
    [claimed_already, recovered, waiting_to_retry, cancelled, failed, changed_by_a_clock_that_is_ahead, traced],
)
def test_it_leaves_every_other_case_to_the_core(bench, change):
    run_id = bench.start(flow([tool("a", "set", retry={"max_attempts": 2}), put("b")]), work=False)
    message = bench.broker.messages[0]
    change(bench, run_id)
    assert by_statement(bench, message)[0] is None


def test_it_claims_nothing_under_a_cancelled_ancestor(bench):
    root = bench.start(sequence(each(inline(put("a")))), {"things": [1]}, work=False)
    [message] = bench.broker.messages
    with commands_lost():
        runs.cancel(bench.engine, bench.admin, root)
    assert by_statement(bench, message)[0] is None
    assert steps.claim(bench.engine, message.activation_id, "task", "nonce", steps.FirstClaim(300)) is None


def test_a_repeat_with_its_nonce_gets_the_same_attempt_and_a_copy_gets_none(bench):
    pending(bench)
    [message] = bench.broker.messages
    first, repeat, copy = (
        steps.claim(bench.engine, message.activation_id, "task", nonce, expected_by(message)) for nonce in "xxy"
    )
    assert (first.attempt, repeat.attempt, copy) == (1, 1, None)


def test_it_claims_nothing_if_the_run_moved_while_it_waited_for_the_lock(bench):
    pending(bench)
    [message], database, results = bench.broker.messages, bench.engine.database, []
    run_id = message.activation_id.rpartition("-")[0]

    def claim():
        with database.connect() as connection:
            results.append(first_claim.claim(connection, run_id, 1, first_claim.Terms("late", "y", bench.now, 30, 300)))

    def is_waiting():
        with database.connect() as connection:
            waits = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            return connection.exec_driver_sql(waits).first()

    with database.transaction() as connection:
        assert first_claim.claim(connection, run_id, 1, first_claim.Terms("early", "x", bench.now, 30, 300))
        (late := threading.Thread(target=claim)).start()
        wait_until(is_waiting)
    late.join()
    assert results == [None]
