"""The server's side of a gated Celery task, with the test in the place of the workers."""

import pytest

from orchestrator.beat import retention
from orchestrator.store import tables
from support.flows import gate, sequence

LEASE = 30


class Worker:
    def __init__(self, api):
        self.api = api

    def post(self, action, **body):
        response = self.api.post(f"/api/tasks/{action}", json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def receive(self, amount=500, holder="a", policy=None, **fields):
        request = {"prompt": "Pay?", "values": {"amount": amount}, "editable": ["amount"]} | (policy or {})
        usual = {"name": "pay", "task_id": "t1", "message": "m", "request": request, "holder": holder}
        return self.post("claim", **usual | fields)

    def verdict(self, *args, **fields):
        return self.receive(*args, **fields)["verdict"]

    def due(self):
        return [each["run_id"] for each in self.post("lease", names=["pay"])["tasks"]]


@pytest.fixture
def worker(bench, rest):
    bench.user("billing", "operator")
    return Worker(rest("billing", ["run"]))


@pytest.fixture
def approved(bench, worker):
    run_id = worker.receive()["run_id"]
    bench.decide(run_id, input={"amount": 400})
    return run_id


def test_a_task_waits_and_is_then_handed_over_once(bench, worker):
    run_id = worker.receive()["run_id"]
    assert (worker.receive(holder="b")["run_id"], worker.due()) == (run_id, [])
    bench.decide(run_id, input={"amount": 400})
    assert (worker.due(), worker.due()) == ([run_id], [])
    assert worker.receive()["answer"]["values"] == {"amount": 400}
    assert (worker.verdict(), worker.verdict(holder="b")) == ("answered", "duplicate")
    worker.post("report", run_id=run_id, holder="a", state="done")
    bench.advance(86_400)
    assert (worker.verdict(), worker.due()) == ("duplicate", [])


def test_a_message_that_nobody_claims_is_sent_again_ever_less_often(bench, worker, approved):
    sent_at = []
    for second in range(0, 80, 10):
        sent_at += [second] * len(worker.due())
        bench.now += 10
    assert sent_at == [0, 10, 30, 70]


def test_a_dead_workers_task_is_recovered_up_to_the_limit(bench, worker, approved):
    verdicts = []
    for holder in "abc":
        verdicts.append(worker.verdict(holder=holder, max_recoveries=1))
        bench.now += LEASE
        assert worker.due() == []
        bench.now += LEASE / 2
        assert worker.due() == [approved]
    assert verdicts == ["answered", "answered", "lost"]


def test_a_long_outage_of_the_server_recovers_no_live_task(bench, worker, approved):
    worker.receive()
    bench.now += 3600
    assert worker.due() == []
    worker.post("report", run_id=approved, holder="a", state="running")
    bench.now += LEASE - 1
    assert (worker.due(), worker.verdict(holder="b")) == ([], "duplicate")


@pytest.mark.parametrize("amount", [500, 400])
def test_only_a_retry_that_its_holder_reported_may_follow(bench, worker, approved, amount):
    worker.receive()
    assert worker.verdict(amount, holder="b", retries=1) == "busy"
    worker.post("report", run_id=approved, holder="a", state="again", retries=1, due_in=100)
    bench.now += 100 + LEASE
    assert [each["retries"] for each in worker.post("lease", names=["pay"])["tasks"]] == [1]
    assert (worker.verdict(holder="c"), worker.verdict(amount, holder="b", retries=1)) == ("duplicate", "answered")


@pytest.mark.parametrize(
    "change",
    [{"amount": 9000}, {"name": "wire"}, {"task_id": "t2"}, {"policy": {"approvers": ["user:admin"]}}],
    ids=str,
)
def test_an_approval_covers_nothing_else(worker, approved, change):
    claim = worker.receive(resent_run=approved, **change)
    assert (claim["verdict"], claim["run_id"] != approved) == ("parked", True)


def test_a_new_wording_asks_nobody_again_and_a_new_policy_lifts_no_rejection(bench, worker, approved):
    assert worker.verdict(policy={"prompt": "Pay it?"}) == "answered"
    rejected = worker.receive(task_id="t2")["run_id"]
    bench.decide(rejected, "reject")
    claim = worker.receive(task_id="t2", policy={"mode": "all"}, needs_approval=False, resent_run=rejected)
    assert claim["answer"]["outcome"] == "rejected"


def test_another_user_reaches_none_of_it(rest, worker, approved):
    other = Worker(rest("admin"))
    assert (other.due(), other.verdict(resent_run=approved)) == ([], "parked")
    other.post("revoke", task_ids=["t1"])
    assert worker.verdict() == "answered"
    other.post("report", run_id=approved, holder="a", state="again")
    assert worker.verdict(holder="b") == "duplicate"


def test_revoking_and_expiry_withdraw_the_request(bench, worker):
    expiring = {"task_id": "t2", "expires_at": bench.now + 60}
    runs = [worker.receive()["run_id"], worker.receive(**expiring)["run_id"]]
    worker.post("revoke", task_ids=["t1", "unknown"])
    bench.now += 60
    assert worker.due() + worker.due() == runs
    assert [bench.run(each).status for each in runs] == ["cancelled", "cancelled"]
    assert (worker.verdict(), worker.verdict(**expiring)) == ("revoked", "expired")


def test_a_saved_workflow_can_be_the_policy(bench, worker):
    request = {"workflow": bench.save(sequence(gate())), "values": {"amount": 5}}
    run_id = worker.receive(request=request)["run_id"]
    bench.decide(run_id)
    assert (worker.due(), worker.receive(request=request)["answer"]["approved"]) == ([run_id], True)


def test_retention_keeps_a_task_that_has_not_run(bench, worker, approved, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_KEEP_RUNS", "1h")
    bench.now += 7200
    assert (retention.remove_old(bench.engine), worker.verdict()) == (0, "answered")
    worker.post("report", run_id=approved, holder="a", state="done")
    assert retention.remove_old(bench.engine) == 1


def test_a_task_whose_end_celery_has_recorded_is_not_recovered(bench, worker, approved):
    worker.receive()
    worker.post("revoke", task_ids=["t1"], recorded=True)
    for _ in range(2):
        bench.now += LEASE
        assert worker.due() == []


def test_erasing_the_run_removes_the_parked_message(bench, rest, worker, approved):
    assert rest().post(f"/api/runs/{approved}/erase").is_success
    with bench.engine.database.connect() as connection:
        assert [connection.execute(each.select()).all() for each in (tables.parked_tasks, tables.due_tasks)] == [[], []]
