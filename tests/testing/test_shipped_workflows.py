"""Our own examples, tested as a user would test theirs."""

import pytest

from orchestrator import examples
from orchestrator.errors import NotEligible, SubjectMismatch
from orchestrator.testing import Sandbox

FILES = {path.stem: path for path in examples.FILES}
PULL_REQUEST = {"repository": "example/app", "pull_number": 42}


def example(name):
    sandbox = Sandbox(FILES[name])
    for person in examples.USERS:
        sandbox.add_user(person.name, *person.roles, kind=person.kind)
    sandbox.add_user("local", "admin")
    assert sandbox.warnings == []
    return sandbox


def test_every_example_is_tested_here():
    assert [name for name in FILES if f"test_{name.replace('-', '_')}" not in globals()] == []


@pytest.mark.parametrize(("country", "last"), [("us", []), ("DE", ["legal"])])
def test_refund(country, last):
    sandbox = example("refund")
    sandbox.start({"amount": 250, "country": country}, by="local", requested_by="finance-2")
    with pytest.raises(NotEligible):
        sandbox.approve("finance-1")
    assert sandbox.approve("lead").pending_gate.eligible == ["finance-1"]
    assert sandbox.approve("finance-1", {"amount": 200}).pending_gate.stage_name == "Team lead"
    for name in ["lead", "finance-1", *last]:
        assert "refunded" not in sandbox.run.state
        sandbox.approve(name)
    assert sandbox.run.output["refunded"] == 200


def test_payout():
    sandbox, order = example("payout"), {"amount": 12_000, "payee": "Example Ltd"}
    sandbox.start(order, by="local")
    with pytest.raises(NotEligible):
        sandbox.approve("treasurer")
    sandbox.advance("1h")
    assert sandbox.approve("treasurer").output["paid"] == 12_000

    began = sandbox.start(order, by="local").created_at
    assert sandbox.advance("4h").error_code == "timed_out"
    rungs = sandbox.events("gate_reminded", "gate_escalated", "gate_timed_out")
    assert [(event.at - began).seconds / 60 for event in rungs] == [30, 60, 240]


def test_gated_fork():
    sandbox = example("gated-fork")
    sent = sandbox.stub("slack_message")
    assert (sandbox.start().state["package"], sent) == ("app-1.0.0.tar.gz", [])
    assert sandbox.reject("local").error_code == "rejected"
    sandbox.resume()
    assert sandbox.approve("local").status == "success"
    assert sent == [{"text": "Version 1.0.0 is out. Download app-1.0.0.tar.gz."}]


def test_merge_authorisation():
    sandbox = example("merge-authorisation")
    replaced, stale = sandbox.start(PULL_REQUEST), sandbox.start(PULL_REQUEST).pending_gate.subject
    sandbox.report("passed")
    head = sandbox.reject("maintainer", outcome="rework", reason="Add a test").pending_gate.subject
    with pytest.raises(SubjectMismatch):
        sandbox.approve("maintainer", subject=stale, reason="Fine")
    assert sandbox.approve("maintainer", reason="Fine").checkpoint.queue == ["ci", "both"]
    assert sandbox.report("passed").output["merged"] == head["revision"]
    assert sandbox.select(replaced).status == "cancelled"


@pytest.mark.parametrize("edit", [{}, {"edited_reply": "Refunded."}])
def test_support_triage(edit):
    sandbox = example("support-triage")
    sent = sandbox.stub("slack_message")
    shown = sandbox.start({"ticket": "Charged twice"}).pending_gate.context
    assert (shown["category"], sent) == ("billing", [])
    assert sandbox.approve("local", edit).status == "success"
    assert sent == [{"text": edit.get("edited_reply", shown["draft_reply"])}]


def test_support_triage_agent():
    sandbox = example("support-triage-agent")
    sandbox.add_user("bot", "admin", kind="agent")
    asked = sandbox.stub("draft", {"category": "billing", "draft_reply": "Sorry."})
    sent = sandbox.stub("slack_message")
    sandbox.start({"ticket": "Charged twice"})
    assert "Charged twice" in asked[0]["prompt"]
    with pytest.raises(NotEligible):
        sandbox.approve("bot")
    assert (sandbox.approve("local").status, sent) == ("success", [{"text": "Sorry."}])


def test_weekly_invoices():
    sandbox = example("weekly-invoices")
    week = sandbox.start_scheduled()
    first, second, _ = sandbox.children()
    sandbox.select(first)
    sandbox.approve("finance-1", {"reference": "January"})
    sandbox.select(second)
    sandbox.reject("finance-2")
    sandbox.select(week)
    results = sandbox.advance("3d").output["invoices"]
    assert (week.created_at.strftime("%a %H:%M"), results[0]["output"]) == ("Fri 08:00", {"paid": 120})
    assert [each["outcome"] for each in results] == ["success", "rejected", "timed_out"]

    sandbox.start_scheduled()
    sandbox.cancel()
    assert [child.status for child in sandbox.children()] == ["cancelled"] * 3


@pytest.mark.parametrize("ending", ["expires", "cancelled", "rejected"])
def test_temporary_access(ending):
    sandbox = example("temporary-access")
    revoked = sandbox.stub("revoke")
    sandbox.start({"user": "maintainer", "system": "Billing"})
    if ending == "rejected":
        sandbox.reject("lead")
    else:
        sandbox.approve("lead")
        sandbox.advance("3h59m")
        assert revoked == []
        sandbox.cancel() if ending == "cancelled" else sandbox.advance("1m")
    assert revoked == ([] if ending == "rejected" else [{"revoked": "maintainer"}])


def test_deploy():
    sandbox = example("deploy")
    installed = sandbox.stub("install")
    sandbox.start({"release": "unapproved", "environment": "production"})
    for release, environment in [("v1", "production"), ("v2", "production"), ("v3", "staging")]:
        sandbox.start({"release": release, "environment": environment})
        sandbox.approve("maintainer")
    assert [each["deployed"] for each in installed] == ["v1", "v3"]
    sandbox.advance("30s")
    assert [each["deployed"] for each in installed] == ["v1", "v3", "v2"]


def test_vendor_onboarding():
    sandbox = example("vendor-onboarding")
    sandbox.start({"vendor": "V-100"})
    assert sandbox.signal("contract-signed", "V-100", {"document": "C-2041"}, by="ci") is None
    assert sandbox.approve("legal").output["under"] == "C-2041"
    sandbox.start({"vendor": "V-100"})
    sandbox.approve("legal")
    assert sandbox.advance("14d").error_code == "timed_out"


def test_finance_policy():
    sandbox = example("finance-policy")
    sandbox.start({"amount": 10_000, "purpose": "Laptops"}, by="local")
    assert sandbox.approve("finance-1").pending_gate.stage_name == "Treasury"
    assert sandbox.approve("treasurer").outcome == "success"


def booked(name, **input):
    """What the workflow books when finance lowers its 800 to 750."""
    sandbox = example(name)
    sandbox.add_workflow(FILES["finance-policy"])
    run = sandbox.start({"amount": 800, **input}, requested_by="finance-2")
    sandbox.select(sandbox.children()[0])
    with pytest.raises(NotEligible):
        sandbox.approve("finance-2")
    sandbox.approve("finance-1", {"amount": 750})
    return sandbox.select(run).output["booked"]


def test_purchase_order():
    assert booked("purchase-order", supplier="Example Paper") == 750


def test_expense_claim():
    assert booked("expense-claim", trip="Trade fair") == 750


def test_credit_note():
    assert booked("credit-note", customer="Example Ltd") == 750
