from functools import partial

import pytest

from orchestrator.engine.commands import workflows
from orchestrator.engine.identity import access
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import InvalidRequest, NotFound
from orchestrator.store.lists import gate_lists, search
from support.flows import gate, put, roles, sequence, users


def pages(listing, limit=2):
    """Every item. Each page but the last must be full, whatever was filtered out."""
    items, cursor = [], None
    while True:
        page = listing(limit=limit, cursor=cursor)
        items += page.items
        if not (cursor := page.next_cursor):
            assert page.items or not items
            return items
        assert len(page.items) == limit


def runs_seen(bench, caller, **filters):
    return [run.id for run in pages(partial(run_queries.runs, bench.engine, caller, **filters))]


def gates_seen(bench, caller, **filters):
    return pages(partial(approvals.listed, bench.engine, caller, lambda each: each.run.id, **filters))


def start_in_turn(bench, *documents):
    """Five runs of each, interleaved and all at the same moment."""
    started = [[bench.start(document) for document in documents] for _ in range(5)]
    return [list(each) for each in zip(*started, strict=True)]


def test_runs_come_newest_first_and_can_be_filtered(bench):
    done, parked = start_in_turn(bench, sequence(put("a"), name="Done"), sequence(gate(), name="Parked"))
    assert runs_seen(bench, bench.admin) == sorted(done + parked, reverse=True)
    assert runs_seen(bench, bench.admin, status="paused") == parked[::-1]
    assert runs_seen(bench, bench.admin, workflow_id="done") == done[::-1]
    assert runs_seen(bench, bench.admin, workflow_id="done", status="paused") == []


def test_a_hidden_workflow_exists_only_for_its_roles_admins_and_those_it_asked(bench):
    viewer, insider, asked = bench.user("vic", "viewer"), bench.user("hal", "viewer", "hr"), bench.user("ann", "legal")
    public, hidden, asking = start_in_turn(
        bench,
        sequence(gate(), name="Public"),
        sequence(gate(), name="Hidden", visible_to=["hr"]),
        sequence(gate(approvers=roles("legal")), name="Asking", visible_to=["hr"]),
    )
    everything = sorted(public + hidden + asking)
    for caller, expected in [(viewer, public), (insider, everything), (bench.admin, everything), (asked, asking)]:
        assert runs_seen(bench, caller) == expected[::-1]
        assert gates_seen(bench, caller) == expected
    assert [each.id for each in pages(partial(workflows.listed, bench.engine, viewer))] == ["public"]
    for query in (run_queries.run, run_queries.events):
        with pytest.raises(NotFound):
            query(bench.engine, viewer, hidden[0])


def test_the_newest_version_says_who_sees_older_runs(bench):
    viewer, run_id = bench.user("vic", "viewer"), bench.start(sequence(gate()))
    assert runs_seen(bench, viewer) == [run_id]
    bench.save(sequence(gate(), visible_to=["hr"]))
    assert runs_seen(bench, viewer) == []


def test_mine_has_each_gate_that_the_caller_can_sign_now_once(bench):
    ann, bob = bench.user("ann", "finance", "approver"), bench.user("bob", "finance")
    twice_named, open_to_all, signed, _, later, _ = start_in_turn(
        bench,
        sequence(gate(approvers=roles("finance") + users("ANN")), name="Twice named"),
        sequence(gate(), name="Open to all"),
        sequence(gate(approvers=roles("finance"), mode="all"), name="Signed"),
        sequence(gate(approvers=roles("finance"), exclude=["ann", "bob"]), name="Barred"),
        sequence(gate(stages=[{"approvers": users("bob")}, {"approvers": users("ann")}]), name="Later"),
        sequence(gate(), name="Hidden", visible_to=["hr"]),
    )
    for run_id in signed:
        bench.decide(run_id, by=ann)
    bench.decide(later[0], by=bob)
    assert gates_seen(bench, ann, mine=True) == sorted([*twice_named, *open_to_all, later[0]])
    assert gates_seen(bench, bob, mine=True) == sorted(twice_named + signed + later[1:])


def test_a_list_that_changes_between_pages_skips_nothing(bench):
    (parked,) = start_in_turn(bench, sequence(gate()))
    listing = partial(approvals.listed, bench.engine, bench.admin, lambda each: each.run.id, mine=True)
    first = listing(limit=2)
    for run_id in first.items:
        bench.decide(run_id)
    assert first.items + listing(cursor=first.next_cursor).items == parked


def test_the_audit_trail_pages_through_entries_of_the_same_moment(bench):
    start_in_turn(bench, sequence(put("a")))
    audit = partial(run_queries.audit, bench.engine, bench.admin)
    assert len(audit().items) == 2 + 5 * 3
    assert pages(audit) == audit().items


@pytest.mark.parametrize("options", [{"limit": 0}, {"limit": 1001}, {"cursor": "nonsense"}, {"cursor": "W10"}])
def test_a_bad_page_is_refused(bench, options):
    for listing in (run_queries.runs, run_queries.audit, partial(approvals.listed, show=str)):
        with pytest.raises(InvalidRequest):
            listing(bench.engine, bench.admin, **options)


@pytest.mark.parametrize("shared_database", ["postgresql"], indirect=True)
@pytest.mark.parametrize("role", ["admin", "approver", "finance"])
def test_a_page_of_ones_own_approvals_reads_about_a_page_of_gates(bench, role):
    database, caller = bench.engine.database, bench.user("ann", role)
    workflow_id = bench.save(sequence(gate(approvers=roles(role))))
    for _ in range(300):
        bench.start(workflow_id)

    with database.connect() as connection:
        connection.exec_driver_sql("ANALYZE")
    with database.snapshot() as connection:
        read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'gates'"
        scope, tags = access.scope(connection, bench.now, caller), caller.user.tags
        asking = gate_lists.Asking(scope, tags, tags, search.prepare(connection, []))
        before = connection.exec_driver_sql(read).scalar_one()
        assert len(gate_lists.gates_asking(connection, asking, "opened_at", None, 5)) == 5
        assert connection.exec_driver_sql(read).scalar_one() - before < 30
