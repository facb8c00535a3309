from datetime import UTC, datetime

import pytest

from support.flows import gate, put, sequence, users

PAYMENT = sequence(gate(approvers=users("ann")), put("pay", paid="{amount}", to="{account}"), put("end", done=True))


@pytest.fixture
def failed(bench):
    """A run that was approved, and then could not pay for want of an account."""
    run = bench.start(PAYMENT, {"amount": 5})
    bench.decide(run, by=bench.user("ann", "operator"))
    assert bench.run(run).error_code == "step_failed"
    return run


@pytest.mark.parametrize(
    "fix", [{"node_id": "pay", "state": {"to": "a-1"}, "output": {}}, {"node_id": "pay", "output": {"to": "a-1"}}]
)
def test_a_repair_resumes_the_run_and_is_on_record(bench, rest, failed, fix):
    rest().post(f"/api/runs/{failed}/repair", json={"reason": "Found it", **fix}).raise_for_status()
    bench.work()
    assert (bench.run(failed).output["to"], bench.run(failed).output["done"]) == ("a-1", True)
    [entry] = [each for each in rest().get("/api/audit").json()["items"] if each["kind"] == "run_repaired"]
    assert (entry["actor"], entry["data"]) == ("admin", {"reason": "Found it", "state": {}} | fix)


def test_a_repair_needs_manage_and_a_reason_and_changes_nothing_signed(bench, rest, failed):
    route, admin, before = f"/api/runs/{failed}/repair", rest(), bench.run(failed)
    assert rest("ann").post(route, json={"reason": "Mine"}).status_code == 403
    for fix in [
        {"reason": " "},
        {"state": {"amount": 500}},
        {"state": {"account": "a-1"}},
        {"node_id": "pay", "output": {"amount": 500}},
        {"state": {"approval_review": {"approved": True}}},
        {"node_id": "review"},
        {"node_id": "end"},
    ]:
        assert admin.post(route, json={"reason": "Try"} | fix).status_code == 422
    assert bench.run(failed) == before


def test_a_repair_asks_a_gate_that_rejected_again(bench, rest):
    run = bench.start(PAYMENT, {"amount": 5})
    bench.decide(run, "reject", by=bench.user("ann"))
    repaired = rest().post(f"/api/runs/{run}/repair", json={"reason": "Less", "state": {"amount": 4}}).json()
    assert (repaired["status"], repaired["pending_gate"]["eligible"]) == ("paused", ["ann"])


@pytest.mark.parametrize(
    ("opened", "due"),
    [("2027-03-26T14:00", "2027-03-29T09:00"), ("2027-10-29T13:00", "2027-11-01T10:00")],
    ids=["into summer time", "out of it"],
)
def test_rungs_count_business_hours_across_a_change_of_the_clocks(bench, opened, due):
    """From 15:00 on Friday in Berlin, four open hours end at 11:00 on Monday."""
    bench.now, due = (datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in (opened, due))
    reminders = [{"after_seconds": "3h", "action": "remind"}]
    review = gate(reminders=reminders, deadline_seconds="4h", on_timeout="auto_reject")
    run = bench.start(sequence(review, calendar={"time_zone": "Europe/Berlin"}))
    assert bench.run(run).pending_gate.deadline_at.timestamp() == due
    for moment, fired in [(due - 3_601, 0), (due - 3_600, 1), (due - 1, 1), (due, 2)]:
        bench.advance(moment - bench.now)
        assert len(bench.events(run, "gate_reminded", "gate_timed_out")) == fired
    assert bench.run(run).error_code == "timed_out"
