"""Finding runs and approvals, from the index and, for very common words, by reading in order."""

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import select

from orchestrator.engine.commands import decisions, erasing, runs
from orchestrator.engine.identity import delegations
from orchestrator.engine.queries.filters import Filter
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import run_queries
from orchestrator.errors import InvalidRequest
from orchestrator.store import tables
from orchestrator.store.lists import search
from orchestrator.store.migrations.versions import search_words as migration
from orchestrator_client import limits
from support.flows import gate, roles, sequence, users

INVOICE = {
    "invoice": {"number": "INV-4711", "lines": [{"text": "Straße 東京都", "total": 1250.5}], "paid": False},
    "vendor": "MÜLLER & Söhne",
    "iban": "DE89_3704",
    "written": "9,999.90",
}


@pytest.fixture(params=[5_000, 0], ids=["rare words", "common words"])
def found(request, bench, monkeypatch):
    """The runs that a filter finds. Where every run is parked, the approvals must be the same."""
    monkeypatch.setattr(search, "_MOST_SORTED", request.param)

    def find(q=None, by=None, parked=True, **others):
        caller, wanted = by or bench.admin, Filter(q, **others)
        ids = [run.id for run in run_queries.runs(bench.engine, caller, wanted=wanted).items]
        for mine in (False, True) if parked else ():
            listed = approvals.listed(bench.engine, caller, lambda each: each.run.id, mine=mine, wanted=wanted)
            assert listed.items == ids[::-1]
            assert approvals.count(bench.engine, caller, mine=mine, wanted=wanted) == len(ids)
        return ids

    return find


def test_a_query_finds_runs_that_have_every_one_of_its_words(bench, found):
    document = sequence(gate("one", prompt="Order it?"), gate(prompt="Settle it?")) | {"title": "Bill from {vendor}"}
    run, other = bench.start(document, INVOICE), bench.start(sequence(gate()), {"vendor": "Müller", "n": 47110})
    bench.decide(run)
    hits = ["4711", "inv-4711", "muller SÖHNE", "Mu\u0308ller bill", "strasse", "東京", "1250.5", "1,250.50", "9999.9"]
    for query in [*hits, "3704", "order settle 4711", run, run[-6:], '"4711" *']:
        assert found(query) == [run], query
    for query in ["471", "4711 proceed", "vendor", "false", "%", "4711 OR 47110", "' \\ :* NEAR(a b)"]:
        assert found(query) == [], query
    assert found("müller") == found(" ") == [other, run]


def test_nothing_hidden_or_erased_is_found(bench, found):
    ann = bench.user("ann", "approver")
    seen = bench.start(sequence(gate()), INVOICE)
    hidden = bench.start(sequence(gate(), name="Hidden") | {"visible_to": ["hr"]}, INVOICE)
    assert (found("4711", ann), found("4711", bench.user("out", "staff"))) == ([seen], [])
    runs.cancel(bench.engine, bench.admin, seen)
    erasing.erase(bench.engine, bench.admin, seen)
    assert found("4711") == [hidden]


def test_lists_filter_by_requester_decider_workflow_and_time(bench, found):
    rita, began = bench.user("rita", "operator", email="rita@example.com"), bench.now
    started = bench.start(sequence(gate()), by=rita)
    bench.advance(10)
    asked = bench.start(sequence(gate(), name="Other"), {"n": 7}, requested_by="Rita@Example.com")
    bench.advance(10)
    outsider = bench.start("flow", requested_by="Somebody Else")
    assert found(requested_by="RITA") == found(requested_by="rita@example.com") == [asked, started]
    assert (found(requested_by="somebody else"), found(requested_by="nobody")) == ([outsider], [])
    assert found("7", requested_by="rita") == found(workflow_id="other") == [asked]
    assert found(since=began + 10, until=began + 20) == [asked]
    bench.decide(asked, "reject", by=bench.user("ann", "approver", aliases=("ann@chat",)))
    assert found(decided_by="Ann@Chat", parked=False) == [asked]
    assert found(decided_by="rita", parked=False) == []


def test_a_long_document_does_not_crowd_out_short_values_and_a_long_query_is_refused(bench, found):
    run = bench.start(sequence(gate()), {"text": " ".join(f"w{n}" for n in range(40_000)), "number": "INV-4711"})
    assert found("4711 w7") == [run]
    with pytest.raises(InvalidRequest, match="at most 200 characters"):
        found("a " * 101)


def test_the_upgrade_gives_stored_runs_the_words_that_a_start_gives(bench, monkeypatch):
    monkeypatch.setattr(migration, "_INLINE_CHARACTERS", 100)
    bench.decide(bench.start(sequence(gate("one"), gate(prompt="Pay {vendor}?")), INVOICE, requested_by="Zoë"))
    bench.start(sequence(gate()))
    with bench.engine.database.connect() as connection:
        stored = {run_id: set(words.split()) for run_id, words in connection.execute(select(tables.search_words))}
        with Operations.context(MigrationContext.configure(connection)):
            backfilled = migration._words_of_runs({"after": "", "until": max(stored)})
    assert {row["run_id"]: set(row["words"].split()) for row in backfilled} == stored


def test_the_count_of_ones_own_is_true_with_delegations_and_handovers_and_stops_at_its_limit(bench, monkeypatch):
    ann, bob, _ = (bench.user(name, "finance") for name in ("ann", "bob", "cy"))
    delegations.add(bench.engine, bob, "ann", ends_at=bench.now + 60)
    for config in ({}, {"allow_delegation": False}, {"exclude": ["bob"]}):
        bench.start(sequence(gate(approvers=users("bob"), **config)))
    bench.start(sequence(gate(approvers=users("ann") + roles("finance"))))
    handed = bench.start(sequence(gate(approvers=users("ann"))))
    decisions.reassign(bench.engine, bench.admin, handed, leaver="ann", heir="cy", reason="Away")
    assert approvals.count(bench.engine, ann, mine=True) == 2
    monkeypatch.setattr(limits, "COUNTED_GATES", 2)
    assert approvals.count(bench.engine, bench.admin, mine=False) == 3
