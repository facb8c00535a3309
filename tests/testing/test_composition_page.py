"""The tests of `docs/guides/composition.md` pass on its workflows, and a sandbox plays families as the engine does."""

import pytest

from orchestrator.definition import document
from orchestrator.definition.reading.files import read
from orchestrator.errors import Conflict, NotEligible, NotFound
from orchestrator.testing import Sandbox
from support.docs import example, examples
from support.families import call, cleaned_by, each, inline
from support.flows import gate, put, sequence, tool, users

WORKFLOWS = examples("finance-approval", "refund-with-a-child", "weekly-invoices", "temporary-access", "deploy-in-turn")
WORKFLOWS += examples("order-signal", "weekly-report")
exec(example("process-tests"), TESTS := {})


@pytest.fixture
def saved(tmp_path, monkeypatch):
    for text in WORKFLOWS:
        checked = document.check(read(text.encode()).document)
        assert checked.warnings == []
        (tmp_path / f"{checked.workflow.id}.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [name for name in TESTS if name.startswith("test_")])
def test_the_pages_test_passes(name, saved):
    TESTS[name]()


def test_only_approved_invoices_are_paid(saved):
    sandbox = Sandbox("weekly-invoices.yaml")
    sandbox.add_user("ann", "approver")
    payments = sandbox.stub("pay", "receipt-1")
    week = sandbox.start({"due": [{"vendor": "Acme", "amount": 10}, {"vendor": "Bolt", "amount": 20}]})
    sandbox.select(sandbox.children()[1])
    sandbox.approve("ann")
    sandbox.select(week)
    results = sandbox.advance("2d").output["invoices"]
    assert [each["outcome"] for each in results] == ["timed_out", "success"]
    assert payments == [{"amount": 20}]


def test_access_is_revoked_when_the_run_is_cancelled(saved):
    sandbox = Sandbox("temporary-access.yaml")
    sandbox.stub("grant")
    revoked = sandbox.stub("revoke")
    sandbox.start({"user": "ann"})
    sandbox.cancel()
    assert revoked == [{"user": "ann"}]


def test_one_deploy_at_a_time(saved):
    sandbox = Sandbox("deploy.yaml")
    sandbox.add_user("ann", "approver")
    deploys = sandbox.stub("deploy")
    for version in (1, 2):
        sandbox.start({"env": "live", "version": version})
        sandbox.approve("ann")
    assert len(deploys) == 1
    sandbox.advance("10m")
    assert len(deploys) == 2


def test_one_signal_ships_one_order_and_the_next_is_chased(saved):
    sandbox = Sandbox("order.yaml")
    shipped, chased = sandbox.stub("ship"), sandbox.stub("chase")
    sandbox.signal("paid", 41, {"reference": "R-1"})
    assert [sandbox.start({"order": 41}).status for _ in range(2)] == ["success", "running"]
    sandbox.advance("3d")
    assert (shipped, chased) == ([{"reference": "R-1"}], [{"order": 41}])


def test_a_workflow_that_the_test_forgot_is_no_failure_of_the_step():
    with pytest.raises(AssertionError, match="add_workflow"):
        Sandbox(sequence(call("finance"))).start()


def test_the_requester_is_barred_at_any_depth():
    sandbox = Sandbox(sequence(call(inline(call(inline(gate(allow_self_approval=False)))))))
    sandbox.add_user("ann", "operator", "approver")
    sandbox.start(by="ann")
    for _ in range(2):
        sandbox.select(sandbox.children()[0])
    with pytest.raises(NotEligible):
        sandbox.approve("ann")


def test_an_ancestors_visible_to_hides_a_child():
    sandbox = Sandbox(sequence(call(inline(gate(approvers=users("bob")))), visible_to=["hr"]))
    sandbox.add_user("ann", "operator")
    sandbox.start()
    sandbox.select(sandbox.children("call")[0])
    with pytest.raises(NotFound):
        sandbox.cancel(by="ann")


def test_a_failed_item_is_resumed_alone_and_a_cleaned_up_run_is_not():
    sandbox = Sandbox(sequence(each(inline(tool("pay", "pay", {"n": "{item}"})))))
    paid = sandbox.stub("pay", None, ValueError("Down"), None)
    run = sandbox.start({"things": [1, 2, 3]})
    assert run.steps[0].child_run_ids == [child.id for child in sandbox.children()]
    sandbox.select(sandbox.children()[1])
    sandbox.resume()
    assert (sandbox.select(run).outcome, [call["n"] for call in paid]) == ("success", [1, 2, 3, 2])

    sandbox = Sandbox(sequence(call(inline(put("a", b="{missing}"))), **cleaned_by(inline(put("tidy")))))
    sandbox.start()
    sandbox.select(sandbox.children("call")[0])
    with pytest.raises(Conflict, match="clean-up of its ancestor"):
        sandbox.resume()
