"""A reader who follows a cursor gets every entry once, however late it commits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from orchestrator.core import lifecycle
from orchestrator.engine.queries import paging
from orchestrator.engine.queries.audit import decision_records
from orchestrator.engine.queries.runs import run_queries
from orchestrator.store.audit import audit_order
from support.flows import gate, put, sequence, users


def rest_of(listing, cursor=None, limit=2):
    items = []
    while True:
        page = listing(limit=limit, cursor=cursor)
        items += page.items
        if not (cursor := page.next_cursor):
            return items


def audit(bench, **options):
    return partial(run_queries.audit, bench.engine, bench.admin, **options)


def all_but_the_last(listing):
    return listing(limit=len(listing(limit=1000).items) - 1)


@contextmanager
def begun_earlier(bench, seconds):
    """Commands read the clock when they begin."""
    bench.now -= seconds
    yield
    bench.now += seconds


def test_events_changes_and_decisions_that_commit_late_come_after_the_cursor(bench):
    slow, *others = [bench.start(sequence(gate())) for _ in range(3)]
    bench.now += 100
    for run_id in others:
        bench.decide(run_id)
    decisions = partial(decision_records.decisions, bench.engine, bench.admin, decision_records.Filter())
    read, decided = all_but_the_last(audit(bench)), all_but_the_last(decisions)

    with begun_earlier(bench, 50):
        bench.decide(slow)
        bench.user("late")

    later = rest_of(audit(bench), read.next_cursor)
    assert read.items + later == rest_of(audit(bench))
    assert [each.kind for each in later if each.run_id == slow] == [each.kind for each in bench.events(slow)[3:]]
    assert [each.data["user"] for each in later if each.kind == "user_added"] == ["late"]
    assert [each.run_id for each in rest_of(decisions, decided.next_cursor)] == [others[1], slow]


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_span_is_of_the_entries_own_times(bench, newest_first):
    bench.now += 100
    bench.user("early")
    audit(bench)()
    with begun_earlier(bench, 50):
        for name in "abc":
            bench.user(name)
    found = rest_of(audit(bench, since=bench.now - 51, until=bench.now - 49, newest_first=newest_first))
    assert [each.data["user"] for each in found] == sorted("abc", reverse=newest_first)
    assert [each.data["user"] for each in rest_of(audit(bench, since=bench.now))] == ["early"]


@pytest.mark.parametrize("shared_database", ["postgresql"], indirect=True)
def test_an_open_transaction_holds_up_neither_commands_nor_readers_and_is_not_skipped(bench):
    slow = bench.start(sequence(gate()))
    with bench.engine.unit(bench.now + 1, locked=True) as unit:
        unit.apply(unit.load(slow), lambda turn: lifecycle.cancel(turn, bench.admin.actor, None))
        bench.now += 2
        quick = bench.start(sequence(put("a"), name="Quick"))
        read = all_but_the_last(audit(bench))
        assert read.items[-1].run_id == quick
    later = rest_of(audit(bench), read.next_cursor)
    assert [each.kind for each in later] == ["run_succeeded", "gate_withdrawn", "run_cancelled"]


def test_readers_beside_writers_each_get_everything_once(bench):
    workflow_id = bench.save(sequence(gate()))

    def follow():
        seen, cursor = [], None
        while not all(each.done() for each in writers):
            page = audit(bench)(limit=5, cursor=cursor)
            if page.next_cursor:
                seen, cursor = seen + page.items, page.next_cursor
        return seen + rest_of(audit(bench), cursor, 1000)

    def write():
        for number in range(10):
            bench.now += 3 if number % 2 else -2
            bench.start(workflow_id, work=False)

    with ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(write) for _ in range(3)]
        readers = [pool.submit(follow) for _ in range(2)]
    everything = rest_of(audit(bench), limit=1000)
    assert len(everything) == 2 + 30 * 3
    assert [each.result() for each in readers] == [everything] * 2


def test_a_backlog_is_listed_in_the_order_in_which_it_happened(bench, monkeypatch):
    monkeypatch.setattr(audit_order, "_ROWS_PER_PASS", 2)
    for number in range(5):
        bench.now += 1
        bench.start(sequence(put("a")))
        bench.now += 1
        bench.user(f"user{number}")
    found = audit(bench)().items
    assert len(found) == 2 + 5 * 4
    assert found == sorted(found, key=lambda each: (each.at, each.seq or 0))


def test_a_cursor_of_the_first_release_means_the_same_position(bench):
    bench.now += 1
    run_id = bench.start(sequence(put("a")))
    assert [each.seq for each in audit(bench)(cursor=paging.cursor_at([bench.now, run_id, 1])).items] == [2, 3]


def test_a_vote_that_lapses_keeps_its_position(bench):
    ann = bench.user("ann", "approver")
    run_id = bench.start(sequence(gate(approvers=users("ann", "admin"), mode="all")))
    bench.decide(run_id, by=ann)
    bench.now += 1
    other = bench.start(sequence(gate(), name="Other"))
    bench.decide(other)
    decisions = partial(decision_records.decisions, bench.engine, bench.admin, decision_records.Filter())
    decisions()
    bench.engine.change(run_id, lambda turn: lifecycle.cancel(turn, ann.actor, None))
    assert [(each.run_id, each.lapsed) for each in decisions().items] == [(run_id, True), (other, False)]
