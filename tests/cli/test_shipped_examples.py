"""Each example, from its start to its end, as `dev --examples` loads it."""

import json
from datetime import timedelta
from importlib.util import find_spec

import pytest

from orchestrator import Client, errors, examples
from orchestrator.definition.reading import files
from support.engines import missing
from support.outside.services import HttpService, Reply
from support.servers.processes import Dev

TICKET = {"ticket": "Charged twice for March"}
PULL = {"repository": "example/app", "pull_number": 42}


@pytest.fixture
def local(dev):
    return Client(dev.url)


@pytest.fixture
def as_user(dev, local):
    return lambda name: Client(dev.url, local.create_key(name).token)


def paused(client, workflow_id, input=None):
    run = client.wait(client.start(workflow_id, input).id)
    assert run.status == "paused", run.error
    return run


def document(workflow_id):
    return next(files.load(file) for file in examples.FILES if file.stem == workflow_id)


@pytest.mark.parametrize("file", examples.FILES, ids=lambda file: file.stem)
def test_each_is_loaded_under_its_files_name_and_has_no_warning(local, file):
    saved = local.save_workflow(files.load(file))
    assert (saved.id, saved.created, saved.warnings) == (file.stem, False, [])


def test_triage_sends_the_edited_reply(local):
    run, answer = paused(local, "support-triage", TICKET), {"reviewer": "lead", "edited_reply": "Refunded. Sorry!"}
    assert run.pending_gate.node_id == "approve"
    local.approve(run.id, answer)
    assert local.wait(run.id).output == TICKET | answer | {
        "category": "billing",
        "draft_reply": run.pending_gate.context["draft_reply"],
        "approval_approve": {"approved": True, "input": answer},
        "notification": {"sent": False, "text": "Refunded. Sorry!"},
    }


@pytest.mark.parametrize("answer", [None, {"reviewer": "lead"}, {"edited_reply": " "}], ids=str)
def test_triage_sends_the_draft_unless_the_reviewer_edits_it(local, answer):
    run = paused(local, "support-triage", {"ticket": "The app is slow", "edited_reply": "Not the reviewer's"})
    local.approve(run.id, answer)
    output = local.wait(run.id).output
    assert (output["category"], output["notification"]["text"]) == ("general", run.state["draft_reply"])


@pytest.mark.parametrize(("approved", "status"), [(True, "success"), (False, "failed")])
def test_the_fork_builds_at_once_and_publishes_only_if_approved(local, approved, status):
    run = paused(local, "gated-fork")
    assert run.state["package"] == "app-1.0.0.tar.gz"
    local.approve(run.id, approved=approved)
    ended = local.wait(run.id)
    assert (ended.status, "notification" in ended.state) == (status, approved)


@pytest.mark.parametrize(
    ("country", "signers"), [("US", ["lead", "finance-2"]), ("DE", ["lead", "finance-1", "legal"])]
)
def test_a_refund_asks_legal_only_abroad(local, as_user, country, signers):
    run = paused(local, "refund", {"amount": 250, "country": country})
    with pytest.raises(errors.NotEligible):
        as_user("finance-1").approve(run.id)
    for signer in signers:
        assert local.get(run.id).status == "paused"
        as_user(signer).approve(run.id)
    assert local.wait(run.id).output["refunded"] == 250


def test_a_changed_refund_goes_back_to_the_team_lead(local, as_user):
    run = paused(local, "refund", {"amount": 50, "country": "US"})
    as_user("lead").approve(run.id)
    assert as_user("finance-1").approve(run.id, {"amount": 50_000}).pending_gate.eligible == ["lead"]


def test_a_payout_is_paid_once_finance_signs(local, as_user):
    run = paused(local, "payout", {"amount": 12_000, "payee": "Example Ltd"})
    assert run.pending_gate.deadline_at - run.pending_gate.opened_at == timedelta(hours=4)
    as_user("finance-2").approve(run.id)
    assert local.wait(run.id).output["paid"] == 12_000


def test_a_payout_that_nobody_answers_climbs_its_ladder(bench):
    for person in examples.USERS:
        bench.user(person.name, *person.roles)
    run_id = bench.start(document("payout"), {"amount": 1, "payee": "Example Ltd"})
    for minutes, kind in [(30, "gate_reminded"), (30, "gate_escalated"), (180, "gate_timed_out")]:
        bench.advance(minutes * 60 - 1)
        assert not bench.events(run_id, kind)
        bench.advance(1)
        assert len(bench.events(run_id, kind)) == 1
        if kind == "gate_escalated":
            assert "treasurer" in bench.run(run_id).pending_gate.eligible
    assert bench.run(run_id).error_code == "timed_out"


def test_a_merge_needs_both_verdicts_on_its_last_head(local, as_user):
    ci, maintainer = as_user("ci"), as_user("maintainer")
    replaced, run = (paused(local, "merge-authorisation", PULL) for _ in range(2))
    assert local.get(replaced.id).replaced_by == run.id
    old = run.pending_gate.subject
    assert ci.report("ci", old, "passed", source="ci") == [run.id]
    maintainer.reject(run.id, outcome="rework", subject=old, reason="Add a test")

    new = local.wait(run.id).pending_gate.subject
    assert ci.report("ci", old, "passed", source="ci") == []
    with pytest.raises(errors.SubjectMismatch):
        maintainer.approve(run.id, subject=old, reason="Good")
    assert maintainer.approve(run.id, subject=new, reason="Good").status == "paused"
    ci.report("ci", new, "passed", source="ci")
    assert local.wait(run.id).output["merged"] == new["revision"]


def test_triage_with_an_agent(tmp_path):
    if not find_spec("pydantic_ai"):
        missing("the 'agent' extra")
    drafted = {"category": "billing", "draft_reply": "We will check."}
    call = {"id": "1", "type": "function", "function": {"name": "answer", "arguments": json.dumps(drafted)}}
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "stop"}
    completion = {"id": "1", "object": "chat.completion", "created": 1, "model": "any", "choices": [choice]}
    with (
        HttpService(Reply(200, completion)) as model,
        Dev(tmp_path, "--examples", env={"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "test"}) as dev,
    ):
        client = Client(dev.url)
        run = paused(client, "support-triage-agent", TICKET)
        assert run.pending_gate.context == TICKET | drafted
        assert model.matching(TICKET["ticket"])
        with pytest.raises(errors.NotEligible):
            Client(dev.url, client.create_key("local-agent").token).approve(run.id)
        client.approve(run.id)
        assert client.wait(run.id).output["notification"]["text"] == "We will check."


def test_no_example_starts_runs_by_itself(local):
    assert [(each.workflow_id, each.paused) for each in local.schedules()] == [("weekly-invoices", True)]
    assert local.unpause_schedule("weekly-invoices").next_at.weekday() == 4
    assert local.pause_schedule("weekly-invoices").next_at is None


def test_a_vendor_is_onboarded_by_a_contract_that_came_early(local, as_user):
    run, ci = paused(local, "vendor-onboarding", {"vendor": "V-100"}), as_user("ci")
    local.discard_signal(ci.signal("contract-signed", "V-100", {"document": "Sent by mistake"}).id)
    assert ci.signal("contract-signed", "V-100", {"document": "C-2041"}).run_id is None
    assert [(each.key, each.sent_by) for each in local.kept_signals()] == [("V-100", "ci")]
    assert "orchestrator_kept_signals 1.0" in local.metrics()
    as_user("legal").approve(run.id)
    assert local.wait(run.id).output["under"] == "C-2041"
