"""A receipt is signed on every way that a gate is decided, and says who decided what."""

import hashlib
import json

import pytest
import rfc8785
from sqlalchemy import func, select, update

from orchestrator import verify
from orchestrator.beat import seals
from orchestrator.core.gates.records import Decision
from orchestrator.definition.model.request import ApprovalRequest
from orchestrator.engine.commands import bulk_decisions, erasing, requests, runs
from orchestrator.engine.identity import delegations
from orchestrator.engine.queries.runs import answers, run_queries
from orchestrator.errors import InvalidReceipt, SetupError
from orchestrator.settings import Settings
from orchestrator.store import tables
from orchestrator.testing import Sandbox
from support.flows import edge, external, flow, gate, put, roles, sequence, users
from support.proof import KEY, claims, decoded, tokens, with_settings

NEW_KEY = "another secret that is long enough to sign"
PASSING_IT_ON = sequence(gate(), put("act", proof="{$gate.review.receipt}", paid="{amount}"))


def sha256(value):
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()


def said(bench, run):
    return [(c["approved"], c["by"], [vote["actor"] for vote in c["votes"]]) for c in claims(bench, run)]


def test_a_receipt_names_the_policy_the_votes_and_the_digests_of_what_was_signed(bench, rest):
    ann, bob = bench.user("ann", "lead"), bench.user("bob")
    bench.user("fay", "finance")
    delegations.add(bench.engine, bench.admin, "bob", ends_at=bench.now + 99, user="fay")
    stages = [{"approvers": roles("lead")}, {"approvers": roles("finance")}]
    values = {"payment": {"to": "Zoë", "amount": 10.0}, "large": [2**53, 2**53 - 1]}
    run = bench.start(sequence(gate(stages=stages, subject_type="invoice")), values)
    subject = {"type": "invoice", "id": 7}
    bench.decide(run, by=ann, subject=subject, reason="Fine")
    assert tokens(bench, run) == []
    bench.now += 5
    bench.decide(run, by=bob, subject=subject, reason="Fine")

    api = rest()
    [listed] = api.get(f"/api/runs/{run}/receipts").json()["items"]
    key_set = api.get("/.well-known/jwks.json", headers={"Authorization": ""}).json()
    with bench.engine.database.connect() as connection:
        definition = json.loads(connection.scalar(select(tables.workflow_versions.c.definition)))
    assert (listed["node_id"], listed["activation_id"]) == ("review", f"{run}-1")
    assert "d" not in key_set["keys"][0]
    assert decoded(listed["token"], key_set) == {
        "iss": "http://127.0.0.1:8000",
        "iat": bench.now,
        "jti": f"{run}-1",
        "run_id": run,
        "workflow_id": "flow",
        "workflow_version": 1,
        "definition_sha256": sha256(definition),
        "node_id": "review",
        "approved": True,
        "outcome": "approved",
        "by": "people",
        "votes": [
            {"actor": "ann", "on_behalf_of": None, "stage": 0, "at": "2027-01-15T08:00:00Z"},
            {"actor": "bob", "on_behalf_of": "fay", "stage": 1, "at": "2027-01-15T08:00:05Z"},
        ],
        "subject_sha256": sha256(subject),
        "values_sha256": {"payment": sha256(values["payment"]), "large": sha256([{"$int": str(2**53)}, 2**53 - 1])},
    }
    assert api.get(f"/api/runs/{run}/answer").json()["receipt"] == listed["token"]
    assert verify(listed["token"], key_set, values=values, subject=subject, approvers=["ann", "bob"]).run_id == run


def test_by_is_people_only_if_humans_signed_every_stage(bench):
    robot = bench.user("robot", "admin", "bridge", kind="agent")
    silent_first = [{"approvers": users("robot"), "deadline_seconds": 1, "on_timeout": "auto_approve"}, {}]
    silent_first[1]["approvers"] = users("admin")
    report = {"operation": "report", "poll_id": "1", "source": "ci", "node_id": "ci", "by": bench.user("ci", "adapter")}
    ways = [
        (gate(), {"operation": "reject"}, (False, "people", ["admin"])),
        (gate(), {"by": robot}, (True, "machine", ["robot"])),
        (gate(), {"by": robot, "actor": "admin"}, (True, "machine", ["admin"])),
        (
            gate(approvers=users("robot"), allow_waive=True),
            {"operation": "waive", "reason": "Away"},
            (True, "waiver", ["admin"]),
        ),
        (external(), report | {"result": "passed"}, (True, "machine", ["ci"])),
        (external(), report | {"result": "failed"}, (False, "machine", ["ci"])),
        (gate(deadline_seconds=1, on_timeout="auto_approve"), None, (True, "timeout", [])),
        (gate(deadline_seconds=1, on_timeout="auto_reject"), None, (False, "timeout", [])),
        (gate(stages=silent_first), {}, (True, "timeout", ["admin"])),
        (gate(stages=[{"approvers": users("admin"), "when": "amount > 9"}]), None, (True, "policy", [])),
    ]
    for node, decision, expected in ways:
        run = bench.start(sequence(node), {"amount": 1})
        bench.advance(2)
        if decision is not None:
            bench.decide(run, **decision)
        assert said(bench, run) == [expected], node


def test_after_an_edit_a_receipt_has_the_new_value_and_no_lapsed_vote(bench):
    ann, bob = bench.user("ann"), bench.user("bob")
    both = bench.start(sequence(gate(approvers=users("ann", "bob"), mode="all")), {"amount": 1508})
    for voter, input in [(ann, {}), (bob, {"amount": 15}), (ann, {})]:
        bench.decide(both, by=voter, input=input)
    alone = bench.start(sequence(gate()), {"amount": 1508})
    bench.decide(alone, input={"amount": 15})
    assert said(bench, both) + said(bench, alone) == [(True, "people", ["bob", "ann"]), (True, "people", ["admin"])]
    assert [claims(bench, run)[0]["values_sha256"] for run in (both, alone)] == [{"amount": sha256(15)}] * 2


def test_each_round_has_a_receipt_and_later_nodes_read_the_last(bench):
    nodes = [put("draft"), *PASSING_IT_ON["nodes"]]
    edges = [edge("draft", "review"), edge("review", "act"), edge("review", "draft", "rejected", 2)]
    run = bench.start(flow(nodes, edges), {"amount": 5})
    bench.decide(run, "reject")
    bench.decide(run)
    assert [each["approved"] for each in claims(bench, run)] == [False, True]
    last = tokens(bench, run)[-1]
    assert bench.run(run).state["proof"] == answers.answer(bench.engine, bench.admin, run).receipt == last


def test_a_cancelled_gate_has_no_receipt_and_erasing_deletes_one(bench):
    cancelled, erased = bench.start(PASSING_IT_ON, {"amount": 5}), bench.start(PASSING_IT_ON, {"amount": 5})
    runs.cancel(bench.engine, bench.admin, cancelled)
    bench.decide(erased)
    erasing.erase(bench.engine, bench.admin, erased)
    assert answers.answer(bench.engine, bench.admin, cancelled).receipt is None
    with bench.engine.database.connect() as connection:
        assert connection.scalar(select(func.count()).select_from(tables.gate_receipts)) == 0


def test_the_receipt_of_a_request_passes_only_with_an_approver(bench):
    request = ApprovalRequest(prompt="Refund?", values={"amount": 40})
    run = requests.make(bench.engine, bench.user("asker", "operator"), request).run_id
    bench.decide(run)
    [token], keys = tokens(bench, run), bench.engine.keyring.key_set()
    assert verify(token, keys, approvers=["admin"], values={"amount": 40}).workflow_id is None
    with pytest.raises(InvalidReceipt, match="name an approver"):
        verify(token, keys)


def test_the_receipt_of_a_request_covers_its_prompt_as_first_asked(bench):
    request = ApprovalRequest(prompt="Refund 40?", values={"amount": 40}, editable=["amount"])
    run = requests.make(bench.engine, bench.user("asker", "operator"), request).run_id
    bench.decide(run, input={"amount": 30})
    receipt = verify(tokens(bench, run)[0], bench.engine.keyring.key_set(), approvers=["admin"], values={"amount": 30})
    assert receipt.prompt_sha256 == sha256("Refund 40?")


def test_the_sandbox_gives_a_text_that_is_no_receipt():
    sandbox = Sandbox(PASSING_IT_ON)
    sandbox.add_user("ann", "approver")
    sandbox.start({"amount": 5})
    assert sandbox.approve("ann").state["proof"].startswith("not-signed-")


class TestWithoutTheKey:
    def test_a_step_that_reads_the_receipt_waits_until_a_process_with_the_key_has_signed_it(self, bench):
        keyless = with_settings(bench, public_url="http://elsewhere")
        run = keyless.start(PASSING_IT_ON, {"amount": 5})
        keyless.decide(run)
        decided_at = bench.now
        bench.advance(30)
        assert (bench.statuses(run)["act"], tokens(keyless, run)) == ("queued", [])

        seals.sign_and_seal(bench.engine)
        bench.advance(1)
        [signed] = claims(bench, run)
        assert bench.run(run).state["proof"] == tokens(bench, run)[0]
        assert (signed["iss"], signed["by"]) == ("http://127.0.0.1:8000", "people")
        assert (signed["iat"], signed["signed_late_at"]) == (decided_at, decided_at + 30)
        trail = run_queries.audit(bench.engine, bench.admin).items
        assert [each.data["activation_id"] for each in trail if each.kind == "receipt_signed_late"] == [f"{run}-1"]

    def test_an_answer_signs_its_receipt_at_once(self, bench):
        run = bench.start(sequence(gate()))
        with_settings(bench).decide(run)
        assert [answers.answer(bench.engine, bench.admin, run).receipt] == tokens(bench, run)

    def test_a_gate_that_reads_an_unsigned_receipt_fails_until_it_is_resumed(self, bench):
        run = bench.start(sequence(gate(), gate("second", prompt="{$gate.review.receipt}")))
        with_settings(bench).decide(run)
        assert "was not signed yet" in bench.run(run).error
        [token] = tokens(bench, run)
        runs.resume(bench.engine, bench.admin, run)
        assert bench.run(run).pending_gate.prompt == token

    @pytest.mark.parametrize("forged", [{"iat": 2e9}, {"jti": "other-1"}, {"run_id": "other"}, {"approved": "yes"}])
    def test_stored_claims_from_the_future_or_of_another_gate_are_never_signed(self, bench, forged):
        damaged, sound = bench.start(sequence(gate())), bench.start(sequence(gate()))
        for run in (damaged, sound):
            with_settings(bench).decide(run)
        stored = tables.gate_receipts
        with bench.engine.database.transaction() as connection:
            body = json.loads(connection.scalar(select(stored.c.body).where(stored.c.run_id == damaged)))
            body["claims"] |= forged
            connection.execute(update(stored).where(stored.c.run_id == damaged).values(body=json.dumps(body)))
        seals.sign_and_seal(bench.engine)
        assert (len(tokens(bench, damaged)), len(tokens(with_settings(bench), sound))) == (0, 1)


def test_after_a_rotation_old_receipts_verify_only_if_their_key_is_listed_as_retired(bench):
    old_kid = bench.engine.keyring.kid
    rotated = with_settings(bench, signing_key=KEY, receipt_key=NEW_KEY, retired_keys=old_kid)
    before, after = bench.start(sequence(gate())), bench.start(sequence(gate()))
    bench.decide(before)
    rotated.decide(after)
    assert said(rotated, before) == said(rotated, after) == [(True, "people", ["admin"])]
    with pytest.raises(InvalidReceipt, match="not among the trusted keys"):
        verify(tokens(bench, before)[0], with_settings(bench, signing_key=NEW_KEY).engine.keyring.key_set())
    with pytest.raises(InvalidReceipt, match="not among the trusted keys"):
        verify(tokens(bench, after)[0], bench.engine.keyring.key_set())


def test_a_secret_given_as_a_retired_key_is_refused_without_being_repeated(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_RETIRED_KEYS", NEW_KEY)
    with pytest.raises(SetupError, match="ORCHESTRATOR_RETIRED_KEYS: It takes each old key's `kid`") as refused:
        Settings.load()
    assert "another" not in refused.value.message


def test_the_receipt_of_an_earlier_gate_does_not_pass_for_a_later_one(bench):
    run = bench.start(sequence(gate("lead"), gate("finance")))
    bench.decide(run)
    bench.decide(run, "reject")
    first, keys = tokens(bench, run)[0], bench.engine.keyring.key_set()
    assert verify(first, keys, gate="lead").node_id == "lead"
    with pytest.raises(InvalidReceipt, match="for the gate 'lead', not for 'finance'"):
        verify(first, keys, gate="finance")


def test_each_receipt_of_a_batch_names_the_delegate_who_decided_it(bench):
    bench.user("fay", "finance")
    bob, keys = bench.user("bob"), bench.engine.keyring.key_set()
    delegations.add(bench.engine, bench.admin, "bob", ends_at=bench.now + 99, user="fay")
    started = {amount: bench.start(sequence(gate(approvers=roles("finance"))), {"amount": amount}) for amount in (1, 2)}
    results = bulk_decisions.decide(bench.engine, bob, [(run, Decision("approve")) for run in started.values()])
    assert [each.ok for each in results] == [True, True]
    for amount, run in started.items():
        [token] = tokens(bench, run)
        [vote] = verify(token, keys, approvers=["bob"], values={"amount": amount}).votes
        assert (vote.actor, vote.on_behalf_of) == ("bob", "fay")
        with pytest.raises(InvalidReceipt, match="no vote by 'fay'"):
            verify(token, keys, approvers=["fay"])
