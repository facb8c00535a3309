"""`Direct` has no routes in front of it, and must refuse all that they would."""

import inspect
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from orchestrator import errors
from orchestrator.direct import Direct
from orchestrator.engine.identity import api_keys
from support.engines import Bench, migrated_database
from support.flows import gate, put, sequence, users

PAYOUT = sequence(gate(approvers=users("ann", "bob"), allow_self_approval=False), id="payout")


@pytest.fixture
def bench(tmp_path, monkeypatch):
    with migrated_database("sqlite", tmp_path) as database:
        (file,) = tmp_path.glob("*.db")
        monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", f"sqlite:///{file}")
        monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", "memory://")
        bench = Bench(database)
        bench.user("ann", "operator"), bench.user("bob"), bench.user("cy")
        bench.save(PAYOUT)
        yield bench


@pytest.fixture
def acting_as(bench):
    def acting_as(name, capabilities=None):
        key = api_keys.create(bench.engine, bench.admin, name, capabilities)
        return stack.enter_context(Direct(key.token))

    with ExitStack() as stack:
        yield acting_as


def test_a_decision_is_recorded_once_and_in_the_name_of_the_keys_owner(bench, acting_as):
    ann, bob = acting_as("ann"), acting_as("bob")
    run_id = ann.start("payout", {"amount": 5}, idempotency_key="a")
    assert ann.start("payout", {"amount": 5}, idempotency_key="a") == run_id
    seen = bob.get(run_id).pending_gate
    assert [bob.approve(run_id, activation_id=seen.activation_id, reason="Fine") for _ in range(2)] == [True, False]
    (vote,) = bench.events(run_id, "gate_voted")
    (key,) = api_keys.listed(bench.engine, bench.admin, "bob", 50, None).items
    assert (vote.actor, vote.credential, vote.data["reason"]) == ("bob", key.id, "Fine")
    assert ann.get(run_id).status == "success"


def test_rejecting_resuming_and_cancelling(acting_as):
    ann = acting_as("ann")
    run_id = ann.start("payout")
    assert acting_as("bob").reject(run_id, node_id="review", stage=0)
    assert ann.get(run_id).error_code == "rejected"
    ann.resume(run_id)
    assert ann.get(run_id).status == "paused"
    ann.cancel(run_id, "Paid by hand")
    assert ann.get(run_id).status == "cancelled"


def test_rejecting_takes_what_approving_does():
    assert inspect.signature(Direct.reject) == inspect.signature(Direct.approve)


@pytest.mark.parametrize(
    ("name", "capabilities", "fields", "refusal"),
    [
        ("ann", None, {}, errors.NotEligible),  # It is her own request.
        ("admin", None, {}, errors.NotEligible),
        ("cy", None, {}, errors.NotFound),
        ("bob", ["view"], {}, errors.Forbidden),
        ("bob", None, {"on_behalf_of": "cy"}, errors.NotEligible),
        ("bob", None, {"outcome": "maybe"}, errors.InvalidRequest),
        ("bob", None, {"input": {"approval_review": {}}}, errors.InvalidRequest),
    ],
)
def test_the_policy_holds(bench, acting_as, name, capabilities, fields, refusal):
    run_id = acting_as("ann").start("payout")
    with pytest.raises(refusal):
        acting_as(name, capabilities).approve(run_id, **fields)
    assert bench.run(run_id).pending_gate.votes == []


def test_saving_and_starting_need_their_capabilities(acting_as):
    other = sequence(put("a"), id="other")
    with pytest.raises(errors.Forbidden):
        acting_as("ann").save_workflow(other)
    with pytest.raises(errors.Forbidden):
        acting_as("ann", ["view"]).start("payout")
    assert acting_as("admin").save_workflow(other).version == 1


def test_a_revoked_key_stops_at_once(bench, acting_as):
    run_id, bob = acting_as("ann").start("payout"), acting_as("bob")
    assert bob.get(run_id).status == "paused"
    (key,) = api_keys.listed(bench.engine, bench.admin, "bob", 50, None).items
    api_keys.revoke(bench.engine, bench.admin, key.id)
    with pytest.raises(errors.Unauthenticated):
        bob.approve(run_id)


def test_values_of_the_wrong_type_are_refused_by_name_and_change_nothing(acting_as):
    ann, bob = acting_as("ann"), acting_as("bob")
    run_id = ann.start("payout")
    for call, cause in [
        (lambda: Direct(None), "argument 1"),
        (lambda: ann.start("payout", [1]), "argument 2"),
        (lambda: ann.start("payout", {"at": datetime.now(UTC)}), "a datetime is not JSON"),
        (lambda: ann.start("payout", requested_by=7), "requested_by"),
        (lambda: ann.start("payout", idempotency_key=7), "idempotency_key"),
        (lambda: bob.approve(run_id, stage="0"), "stage"),
        (lambda: bob.approve(run_id, stage=False), "stage"),
        (lambda: bob.approve(run_id, evidence_ids="T-1"), "evidence_ids"),
        (lambda: bob.reject(run_id, reason=["no"]), "reason"),
        (lambda: bob.reject(run_id, anybody_may_repeat=True), "anybody_may_repeat"),
        (lambda: ann.cancel(run_id, {"why": 1}), "argument 2"),
        (lambda: ann.get(None), "argument 1"),
        (lambda: ann.runs(status="waiting"), "status"),
    ]:
        with pytest.raises(errors.InvalidRequest, match=cause):
            call()
    with pytest.raises(errors.InvalidWorkflow):
        acting_as("admin").save_workflow("name: Text")
    assert [(run.id, run.pending_gate.votes) for run in ann.runs()] == [(run_id, [])]


def test_runs_come_newest_first_over_several_pages_and_an_empty_key_is_none(acting_as):
    ann = acting_as("ann")
    started = [ann.start("payout", idempotency_key="") for _ in range(3)]
    assert [run.id for run in ann.runs(page_size=2)] == sorted(set(started), reverse=True)
    assert len(set(started)) == 3


def test_a_database_that_was_never_migrated_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", f"sqlite:///{tmp_path}/empty.db")
    monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", "memory://")
    with pytest.raises(errors.SetupError, match="db upgrade"):
        Direct("a-key")


def test_a_request_is_made_once_and_answered(acting_as):
    ann, fields = acting_as("ann"), {"values": {"amount": 5}, "editable": ["amount"], "approvers": ["user:bob"]}
    run_id = ann.request_approval("Pay?", idempotency_key="a", **fields)
    assert ann.request_approval("Pay?", idempotency_key="a", **fields) == run_id
    assert ann.answer(run_id).outcome is None
    acting_as("bob").approve(run_id, {"amount": 4})
    assert (ann.answer(run_id).values, ann.answer(run_id).decided_by) == ({"amount": 4}, ["bob"])
    with pytest.raises(errors.InvalidRequest, match=r"approvers\[0\]: 'bob' does not say"):
        ann.request_approval("Pay?", approvers=["bob"])


def test_a_file_is_uploaded_and_read_by_those_who_see_its_run(acting_as, tmp_path):
    ann, path = acting_as("ann"), tmp_path / "invoice.pdf"
    path.write_bytes(b"%PDF-1.4")
    file = ann.upload(path)
    run_id = ann.start("payout", {"invoice": file})
    assert (file["name"], b"".join(acting_as("bob").download(run_id, file))) == ("invoice.pdf", b"%PDF-1.4")
    with pytest.raises(errors.NotFound):
        acting_as("cy").download(run_id, file)
    with pytest.raises(errors.Forbidden):
        acting_as("cy").upload(str(path))
