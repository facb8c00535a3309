"""However a run that uses every feature is disturbed, it ends, cleans up, and can be erased without a trace.

WALKS=100 makes a longer run.
"""

import os
import random
from contextlib import nullcontext, suppress

import pytest
from sqlalchemy import func, select
from together.company import DAY, HOUR

from orchestrator.core.gates.records import Decision
from orchestrator.core.lifecycle import Repair
from orchestrator.engine.commands import decisions, runs, schedules, signals, steps
from orchestrator.errors import AwaitsApproval, Conflict, GateClosed, InvalidRequest, NotEligible, NotFound
from orchestrator.store import tables
from orchestrator.workers.attempts import run_attempt
from support import proof
from support.families import call, children, cleaned_by, commands_lost, each, inline
from support.flows import gate, node, put, roles, sequence

REVIEW = gate(
    prompt="Pay {item}?", approvers=roles("finance"), allow_waive=True, deadline_seconds="2h", on_timeout="auto_reject"
)
CONFIRMED = node("confirmed", "signal", name="paid", key="{item}", deadline_seconds="1h")
PAYMENT = inline(put("pay", paid="{item}"), CONFIRMED, concurrency={}, **cleaned_by(inline(put("unlock"))))
ITEM = inline(REVIEW, call(PAYMENT, input={"item": "{item}"}))
SCHEDULE = {"every_seconds": "1d", "input": {"things": ["a", "b", "c"]}, "overlap": "allow"}
WEEK = sequence(
    each(ITEM, max_parallel=2, tolerate=["timed_out"]),
    schedules=[SCHEDULE],
    concurrency={},
    **cleaned_by(inline(put("report", outcome="{ended.outcome}"))),
)
# What may hold rows once every run is erased and every signal forgotten.
LASTING = {
    *("users", "user_tags", "delegations", "workflows", "workflow_versions", "schedules", "gauges", "recounts"),
    *("changes", "receipts", "lineage", "seals", "removals"),
}


def test_an_item_times_out_in_a_list_in_a_scheduled_run_with_clean_up(company):
    bank = company.user("bank", "adapter")
    company.save(WEEK)
    company.advance(DAY)
    [week] = company.roots()
    unanswered, paid = children(company, week)
    company.decide(paid, by=company.ann)
    signals.send(company.engine, bank, "paid", "b")
    company.work()
    unconfirmed = children(company, week)[2]
    company.decide(unconfirmed, by=company.ann)
    company.advance(2 * HOUR)

    assert [each["outcome"] for each in company.run(week).state["each"]] == ["timed_out", "success", "timed_out"]
    assert [proof.claims(company, each)[0]["by"] for each in (unanswered, paid)] == ["timeout", "people"]
    assert children(company, unanswered) == []
    unlocks = [company.run(each) for each in company.run_ids(workflow_id="flow.each.call.finally")]
    assert [each.input["ended"]["outcome"] for each in unlocks] == ["success", "timed_out"]
    assert company.run(children(company, week)[-1]).state["outcome"] == "success"
    assert company.answer(week).values == {"things": ["b"]}


def disturb(company, chance, bank):
    engine, admin = company.engine, company.admin
    any_run = chance.choice(company.run_ids())
    asking = chance.choice(
        [each for each in company.run_ids(status="paused") if company.run(each).pending_gate] or [any_run]
    )

    def vote(operation, by):
        decisions.decide(engine, by, asking, Decision(operation, node_id="review", reason="Because"))

    def one_step():
        if company.broker.messages and (claim := company.claim()):
            steps.finish(engine, claim, run_attempt(claim))

    def answer_a_change():
        for request in company.run_ids(company.olga, status="paused")[:1]:
            decisions.decide(engine, company.olga, request, Decision("approve"))

    actions = [
        *[lambda: vote("approve", chance.choice([company.ann, company.bob]))] * 4,
        *[one_step, company.work, answer_a_change] * 2,
        lambda: vote("reject", company.ann),
        lambda: vote("waive", admin),
        lambda: runs.cancel(engine, admin, any_run),
        lambda: runs.resume(engine, admin, any_run),
        lambda: runs.repair(engine, admin, any_run, Repair("Because", {"note": 1})),
        lambda: signals.send(engine, bank, "paid", chance.choice("abc"), {"slip": company.upload("slip", bank)}),
        lambda: company.advance(chance.choice([5, 5, HOUR, DAY])),
        lambda: len(company.roots("flow")) > 1 and company.erase(any_run),
        lambda: proof.seal(company),
    ]
    refusals = (AwaitsApproval, Conflict, GateClosed, InvalidRequest, NotEligible, NotFound)
    with suppress(*refusals), commands_lost() if chance.random() < 0.2 else nullcontext():
        chance.choice(actions)()


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", 1))))
def test_after_any_disturbance_every_run_ends_and_leaves_nothing(company, seed, caplog):
    chance, bank = random.Random(seed), company.user("bank", "adapter", "operator")
    company.delegate(company.ann, company.bob, 30 * DAY)
    company.save(WEEK)
    company.advance(DAY)
    for _ in range(40):
        disturb(company, chance, bank)
    schedules.set_paused(company.engine, company.admin, "flow", "default", paused=True)
    for request in company.run_ids(company.olga, status="paused"):
        company.decide(request, by=company.olga)

    for _ in range(30):  # Deadlines alone must end all that is left.
        company.advance(2 * HOUR)
        if not any(company.run_ids(status=status) for status in ("pending", "running", "paused")):
            break
    company.advance(HOUR)

    for workflow_id in ("flow", "flow.each.call"):
        for run in map(company.run, company.run_ids(workflow_id=workflow_id)):
            if run.workflow_id == workflow_id:
                clean_ups = [each for each in map(company.run, children(company, run.id)) if not each.parent.node_id]
                assert len(clean_ups) == 1
    for root in company.roots():
        with suppress(NotFound):  # The request for a change went with the run that it was about.
            company.erase(root)
    company.advance(8 * DAY)
    company.advance(8 * DAY)
    company.seal_and_verify()
    with company.engine.database.connect() as connection:
        counts = {t.name: connection.scalar(select(func.count()).select_from(t)) for t in tables.metadata.sorted_tables}
    assert {name for name, count in counts.items() if count} <= LASTING
    assert [each.message for each in caplog.records if each.levelname == "ERROR"] == []
