"""Erasing and retention, where runs have relatives, files, receipts, signals and administrative changes."""

import pytest
from together.company import DAY, Company

from orchestrator.core.gates.records import Decision
from orchestrator.core.lifecycle import Repair
from orchestrator.engine.commands import decisions, runs, signals
from orchestrator.engine.files import downloads
from orchestrator.engine.queries.audit import decision_records
from support import proof
from support.families import children, cleaned_by, each, inline
from support.flows import condition, gate, node, put, roles, sequence

SECRET = "ada-lovelace-4711"
REVIEW = gate(prompt="Pay {item.payee}?", show=["item"], approvers=roles("finance"), allow_waive=True)
PAYMENT = sequence(REVIEW, condition("sent", "item.absent"), title="To {item.payee}")
WAIT = node("wait", "signal", name="paid", key="1")


@pytest.fixture
def company(database):
    return Company(database)


def test_erasing_one_item_erases_its_family_with_their_files_and_receipts(company):
    bank = company.user("bank", "adapter")
    company.delegate(company.ann, company.bob)
    item = inline(
        REVIEW, put("pay", proof="{$gate.review.receipt}"), WAIT, **cleaned_by(inline(put("note", n="{item}")))
    )
    payments = sequence(each(item, tolerate=["rejected"]), title="{week}", concurrency={"key": "{week}"})
    payments |= cleaned_by(inline(put("report", all="{each}")))
    shared = company.upload("terms")
    things = [{"payee": SECRET, "scan": company.upload(SECRET), "terms": shared}] * 2
    run = company.start(payments, {"week": SECRET, "things": things}, idempotency_key=SECRET, requested_by=SECRET)
    paid, refused = children(company, run)
    company.decide(paid, by=company.bob, reason=SECRET, input={"slip": company.upload(SECRET, company.bob)})
    company.decide(refused, "reject", by=company.ann, reason=SECRET)
    signals.send(company.engine, bank, "paid", "1", SECRET, idempotency_key=SECRET)
    company.work()
    [receipt], family = proof.tokens(company, paid), company.run_ids()
    other = company.start(sequence(gate(), name="Other"), {"terms": shared})
    company.seal_and_verify()
    assert (len(family), company.run(run).outcome) == (6, "success")
    assert company.tables_with(receipt) >= {"gate_receipts", "state", "children"}

    assert company.erase(refused).decisions_kept == 2

    assert (company.tables_with(SECRET), company.tables_with(receipt)) == (set(), set())
    assert company.run_ids() == [other]
    assert downloads.find(company.engine, company.admin, other, shared["$file"])
    kept = decision_records.decisions(company.engine, company.admin, decision_records.Filter()).items
    assert [(each.person, each.on_behalf_of, each.erased) for each in kept] == [
        ("bob", "ann", True),
        ("ann", None, True),
    ]
    company.seal_and_verify()


@pytest.mark.parametrize("removed_before", [False, True], ids=["stored", "after_retention"])
def test_the_requests_to_waive_reassign_and_repair_a_run_are_erased_with_it(company, removed_before):
    def with_changes(payee):
        run = company.start(PAYMENT, {"item": {"payee": payee, "scan": company.upload(payee)}})
        reassigning = company.hold(decisions.reassign, run, leaver="ann", heir="bob", reason=payee)
        company.decide(reassigning, "reject", by=company.olga)
        assert company.allow(company.hold(decisions.decide, run, Decision("waive", reason="Urgent"))) == "applied"
        company.hold(runs.repair, run, Repair("Typo", {"note": payee}))  # It still waits.
        return run

    run, _ = with_changes(SECRET), with_changes("another")
    company.seal_and_verify()
    if removed_before:
        company.advance(2 * DAY)
        company.remove_older_than("1d")
    others = company.tables_with("another")

    company.erase(run)

    assert (company.tables_with(SECRET), company.tables_with("another")) == (set(), others)
    assert len(company.run_ids(status="paused")) == 1
    company.seal_and_verify()


def test_erasing_finds_a_request_that_is_all_that_retention_left_of_a_run(company):
    run = company.start(sequence(condition("broken", "absent")), {"name": SECRET})
    company.hold(runs.repair, run, Repair("Typo", {"name": "Ada"}))
    company.advance(2 * DAY)
    company.remove_older_than("1d")
    company.erase(run)
    assert company.tables_with(SECRET) == set()
    assert "run_erased" in [each.kind for each in company.audit()]
    company.seal_and_verify()


class TestAKeptSignal:
    @pytest.fixture
    def contract(self, company):
        """A file that a signal carries, after retention has removed the run that it came from."""
        file = company.upload(SECRET)
        company.start(sequence(put("draft")), {"contract": file})
        company.advance(2 * DAY)
        self.signal = signals.send(company.engine, company.user("notary", "adapter"), "paid", "1", {"signed": file}).id
        company.remove_older_than("1d")
        return file

    def test_keeps_its_file_for_the_run_that_takes_it(self, company, contract):
        run = company.start(sequence(WAIT))
        assert downloads.find(company.engine, company.admin, run, contract["$file"])
        company.erase(run)
        assert company.tables_with(SECRET) == set()

    def test_takes_its_file_along_when_it_expires(self, company, contract):
        company.advance(7 * DAY)
        assert company.tables_with(SECRET) == set()

    def test_takes_its_file_along_when_it_is_discarded(self, company, contract):
        signals.discard(company.engine, company.admin, self.signal)
        assert company.tables_with(SECRET) == set()
