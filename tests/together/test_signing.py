"""Nothing counts as approved that its signers did not approve, whichever features lie between them and the effect."""

import pytest

from orchestrator.core.gates.records import Decision
from orchestrator.core.lifecycle import Repair
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import bulk_decisions, decisions, requests, runs, workflows
from orchestrator.engine.identity import delegations
from orchestrator.engine.queries.gates import approvals
from orchestrator.engine.queries.runs import deciding_votes
from orchestrator.errors import Conflict, InvalidRequest
from support import proof
from support.families import call, child, children, cleaned_by, each, inline
from support.flows import edge, flow, gate, line, put, roles, sequence
from support.surfaces.pages import Site

FINANCE = gate(prompt="Pay {amount}?", approvers=roles("finance"), allow_self_approval=False, allow_waive=True)
AMOUNT = {"amount": "{amount}"}


def test_a_delegate_decides_a_batch_of_items_and_each_is_judged_alone(company):
    company.user("cy", "approver")
    company.delegate(company.ann, company.bob)
    company.delegate(company.olga, company.bob)

    def start(review=FINANCE, amounts=(1,), **options):
        return company.start(sequence(each(inline(review), **{"as": "amount"})), {"things": list(amounts)}, **options)

    def changed(**config):
        return FINANCE | {"config": FINANCE["config"] | config}

    payments, cancelled, _ = (
        start(amounts=(10, 20)),
        start(),
        start(changed(deadline_seconds=60, on_timeout="auto_reject")),
    )
    start(requested_by="BOB"), start(requested_by="ann"), start(changed(allow_delegation=False))
    start(changed(allow_bulk=False))
    company.hold(workflows.save, sequence(put("free")))
    listed = approvals.listed(company.engine, company.admin, approvals.OpenGate.view).items
    batch = [(each.run_id, Decision("approve", activation_id=each.gate.activation_id, stage=0)) for each in listed]
    runs.cancel(company.engine, company.admin, cancelled)
    company.now += 60

    results = bulk_decisions.decide(company.engine, company.bob, [*batch, batch[0]])

    assert [each.error.code if each.error else "again" if each.idempotent else "ok" for each in results] == [
        *("ok", "ok", "gate_closed", "gate_closed"),
        *("not_eligible", "not_eligible", "not_found", "not_eligible", "not_found", "again"),
    ]
    assert company.answer(payments).decided_by == ["bob"]
    votes = [vote for item in children(company, payments) for vote in proof.claims(company, item)[0]["votes"]]
    assert [(vote["actor"], vote["on_behalf_of"]) for vote in votes] == [("bob", "ann")] * 2


def test_a_delegation_that_ends_before_the_batch_is_sent_decides_nothing(company):
    delegation = company.delegate(company.ann, company.bob)
    item = child(company, company.start(sequence(call(inline(FINANCE), input=AMOUNT)), {"amount": 1}))
    decision = Decision("approve", activation_id=company.run(item).pending_gate.activation_id, stage=0)
    delegations.end(company.engine, company.ann, delegation)
    [result] = bulk_decisions.decide(company.engine, company.bob, [(item, decision)])
    assert (result.error.code, company.run(item).status) == ("not_found", "paused")


class TestAGateBesideAChild:
    def start(self, company, policy):
        nodes = [call(policy, input=AMOUNT), gate("beside"), put("pay", paid="{amount}")]
        return company.start(flow(nodes, line("call", "pay")), {"amount": 10})

    @pytest.mark.parametrize("policy", [inline(FINANCE), inline(call(inline(FINANCE), input=AMOUNT))])
    def test_cannot_change_the_value_that_the_child_asks_about(self, company, policy):
        run = self.start(company, policy)
        with pytest.raises(InvalidRequest, match="'amount' is being signed in the child runs of 'call'"):
            company.decide(run, input={"amount": 999})
        company.decide(run, input={"amount": 10, "note": "Fine"})
        company.decide(company.run_ids()[-1], by=company.ann)
        assert company.run(run).state["paid"] == 10

    def test_may_change_it_if_the_child_names_no_approvers(self, company):
        run = self.start(company, inline(gate()))
        company.decide(run, input={"amount": 20})
        assert company.run(run).state["amount"] == 20

    def test_may_change_it_with_a_loop_that_asks_again(self, company):
        nodes = [put("begin"), call(inline(FINANCE), input=AMOUNT), gate("beside", allowed_outcomes=["ok", "redo"])]
        edges = [edge("begin", "call"), edge("begin", "beside"), edge("beside", "begin", "redo", 1)]
        run = company.start(flow(nodes, edges), {"amount": 10})
        company.decide(run, outcome="redo", input={"amount": 20})
        old, new = map(company.run, children(company, run))
        assert (old.status, new.pending_gate.prompt) == ("cancelled", "Pay 20?")


class TestARepair:
    PAY = inline(put("pay", paid="{amount}", to="{account}"))
    FIX = Repair("It was left out", {"account": "DE02"})

    def test_supplies_no_value_to_a_child_behind_a_gate(self, company):
        run = company.start(sequence(FINANCE, call(self.PAY, input=AMOUNT)), {"amount": 10})
        company.decide(run, by=company.ann)
        with pytest.raises(InvalidRequest, match="'account' was missing when this run's input was signed"):
            runs.repair(company.engine, company.admin, child(company, run), self.FIX)

    def test_may_supply_one_to_a_clean_up(self, company):
        run = company.start(sequence(FINANCE, **cleaned_by(self.PAY)), {"amount": 10})
        company.decide(run, by=company.ann)
        assert company.allow(company.hold(runs.repair, child(company, run), self.FIX)) == "applied"
        company.work()
        assert company.run(child(company, run)).status == "success"

    def test_changes_no_value_of_a_request_under_its_old_prompt(self, company):
        asked = ApprovalRequest.parse({"prompt": "Refund 10?", "values": {"amount": 10}})
        request = requests.make(company.engine, company.admin, asked).run_id
        company.decide(request, "reject")
        with pytest.raises(Conflict, match="A request cannot be repaired"):
            runs.repair(company.engine, company.admin, request, Repair("More", {"amount": 999}))


def test_an_approved_waiver_passes_nothing_in_a_family_that_was_cancelled_meanwhile(company):
    run = company.start(
        sequence(call(inline(FINANCE, put("pay")), input=AMOUNT)), {"amount": 10}, by=company.user("cy", "operator")
    )
    waiver = company.hold(decisions.decide, child(company, run), Decision("waive", reason="Urgent"))
    runs.cancel(company.engine, company.admin, run)
    assert (company.allow(waiver), proof.tokens(company, child(company, run))) == ("failed", [])


class TestTheAnswerAboutAList:
    ITEMS = each(inline(gate(prompt="Pay {item.amount}?")), items="{batch.due}", tolerate=["rejected", "cancelled"])

    def start(self, company, document):
        return company.start(document, {"batch": {"due": [{"amount": 10}, {"amount": 10}, {"amount": 30}], "week": 1}})

    def test_has_only_the_approved_items_as_they_were_approved(self, company):
        policy = sequence(call(inline(self.ITEMS), input={"batch": "{batch}"}))
        run = self.start(company, policy)
        edited, refused, approved = children(company, child(company, run))
        company.decide(edited, input={"item": {"amount": 4}})
        company.decide(refused, "reject")
        company.decide(approved)
        assert company.answer(run).values == {"batch": {"due": [{"amount": 4}, {"amount": 30}], "week": 1}}

    def test_has_an_edit_from_beyond_the_runs_whose_deciders_it_names(self, company, monkeypatch):
        monkeypatch.setattr(deciding_votes, "_MOST_RUNS", 1)
        run = self.start(company, sequence(self.ITEMS))
        for item, input in zip(children(company, run), [{}, {}, {"item": {"amount": 4}}], strict=True):
            company.decide(item, input=input)
        assert company.answer(run).values["batch"]["due"] == [{"amount": 10}, {"amount": 10}, {"amount": 4}]

    def test_leaves_out_an_item_that_either_of_two_rounds_refused(self, company):
        run = self.start(company, sequence(self.ITEMS, self.ITEMS | {"id": "again"}, gate("whole")))
        for operations in (["reject", "approve", "approve"], ["approve", "approve", "reject"]):
            for item, operation in zip(children(company, run)[-3:], operations, strict=True):
                company.decide(item, operation)
        company.decide(run)
        assert company.answer(run).values["batch"]["due"] == [{"amount": 10}]

    def test_keeps_a_list_that_a_step_has_replaced_since(self, company):
        run = self.start(company, sequence(self.ITEMS, put("tidy", batch={"due": [1, 2, 3]})))
        for item in children(company, run):
            company.decide(item, "reject")
        assert company.answer(run).values == {"batch": {"due": [1, 2, 3]}}


def test_an_item_is_edited_in_the_console(company):
    form = {"properties": {"item": {"type": "integer", "title": "Amount"}}}
    run = company.start(sequence(each(inline(gate(prompt="Pay {item}?", form=form)))), {"things": [10]})
    visitor = Site(company).visitor("admin")
    preview = visitor.press(visitor.open(f"/dashboard/runs/{child(company, run)}"), "Approve", {"Amount": "4"})
    assert "Was 10 Now 4" in preview.text
    visitor.press(preview, "Approve with these changes")
    assert company.answer(run).values == {"things": [4]}
