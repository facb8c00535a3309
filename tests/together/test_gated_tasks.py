"""A gated Celery task whose policy is a family of runs, under two-person administration."""

import pytest
from pydantic import BaseModel, SecretStr

from orchestrator.core.gates.records import Decision
from orchestrator.engine.commands import decisions, gated_tasks, runs, workflows
from orchestrator.errors import Conflict
from orchestrator_client.asking.proposal import Proposal
from support import proof
from support.families import call, child, children, cleaned_by, each, inline
from support.flows import gate, put, roles, sequence

FINANCE = gate(prompt="Pay {item}?", approvers=roles("finance"), allow_waive=True)
SHARED_POLICY = sequence(call("finance", input={"item": "{amount}"}), **cleaned_by(inline(put("tidy"))))


class Worker:
    def __init__(self, company):
        self.engine, self.caller = company.engine, company.user("billing", "operator")

    def receive(self, task_id="1", **request):
        return gated_tasks.claim(
            self.engine, self.caller, gated_tasks.Received("pay", task_id, 0, "m", None, None, request, True, 3, "me")
        )

    def due(self):
        return [each.run_id for each in gated_tasks.lease(self.engine, self.caller, ["pay"])]


@pytest.fixture
def worker(company):
    company.save(sequence(FINANCE, name="Finance"))
    return Worker(company)


def test_one_admin_frees_a_task_neither_by_a_waiver_nor_by_a_weaker_policy(company, worker):
    task = {"workflow": company.save(SHARED_POLICY), "values": {"amount": 500}}
    run = worker.receive(**task).run_id
    weaker = company.hold(workflows.save, sequence(put("pass"), name="Finance"))
    waiver = company.hold(decisions.decide, child(company, run), Decision("waive", reason="Urgent"))
    later = worker.receive("2", **task).run_id
    assert company.allow(weaker) == "applied"
    assert worker.due() == [], "Both tasks were asked about under the old policy"

    assert company.allow(waiver) == "applied"

    assert (worker.due(), company.run(later).status) == ([run], "paused")
    assert worker.receive(**task).answer.values == {"amount": 500}
    assert proof.claims(company, children(company, run)[0])[0]["by"] == "waiver"


def test_a_task_is_given_only_the_items_that_were_approved(company, worker):
    task = {"workflow": company.save(sequence(each("finance", tolerate=["rejected"]))), "values": {"things": [10, 20]}}
    first, second = children(company, worker.receive(**task).run_id)
    company.decide(first, "reject", by=company.ann)
    company.decide(second, by=company.ann, input={"item": 15})
    assert worker.receive(**task).answer.values == {"things": [15]}


def test_the_items_that_remain_keep_what_the_reviewer_was_not_shown():
    class Payment(BaseModel):
        amount: int
        pin: SecretStr

    payments = [Payment(amount=amount, pin=f"pin-{amount}") for amount in (10, 20)]
    proposal = Proposal({"things": payments}, {"things": list[Payment]})
    assert proposal.restored({"things": proposal.sent["things"][1:]}) == {"things": payments[1:]}


def test_nobody_is_asked_again_about_a_task_that_a_rejection_has_failed(company, worker):
    policy = company.save(sequence(call("finance", input={"item": "{amount}"})))
    run = worker.receive(workflow=policy, values={"amount": 500}).run_id
    company.decide(child(company, run), "reject", by=company.ann)
    for rejected in (run, child(company, run)):
        with pytest.raises(Conflict, match="Celery task"):
            runs.resume(company.engine, company.admin, rejected)
