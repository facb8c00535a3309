"""Signals, kept verdicts and schedules, through each way in that has no test of its own for them."""

import pytest

from orchestrator.cli.doctor import fleet_checks
from orchestrator.direct import Direct
from orchestrator.engine.identity import api_keys
from orchestrator.engine.queries import fleet_metrics
from orchestrator.errors import Forbidden
from support.engines import Bench, migrated_database
from support.flows import external, node, put, sequence

WAITING = sequence(node("wait", "signal", name="paid", key="{order}", schema={"type": "object"}))
DAILY = sequence(put("a"), name="Daily", schedules=[{"every_seconds": "1d"}])


@pytest.fixture
def bench(tmp_path, monkeypatch):
    with migrated_database("sqlite", tmp_path) as database:
        monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", f"sqlite:///{database.url.database}")
        monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", "memory://")
        bench = Bench(database)
        bench.user("bank", "adapter")
        yield bench


def test_rest_answers_a_repeat_alike_and_refuses_what_does_not_fit(bench, rest, refused):
    run_id, bank, body = bench.start(WAITING, {"order": "7"}), rest("bank"), {"name": "paid", "key": 7, "data": {}}
    for wrong in ({"data": "text"}, {"key": None}, {"key": True}, {"name": ""}, {"ttl_seconds": 0}, {"ttl": 5}):
        refused(bank.post("/api/signals", json=body | wrong), 422, "invalid_request")
    first, repeat = (bank.post("/api/signals", json=body, headers={"Idempotency-Key": "a"}) for _ in range(2))
    assert (first.status_code, first.json()["run_id"]) == (202, run_id)
    assert (repeat.status_code, repeat.json()) == (202, first.json())


def test_rest_keeps_a_verdict(bench, rest):
    verdict = {"gate_id": "ci", "subject": {"type": "commit", "sha": "a"}, "result": "passed", "source": "ci"}
    assert rest("bank").post("/api/results", json=verdict | {"poll_id": "1", "keep_seconds": "1h"}).json()["runs"] == []
    assert [(each["name"], each["result"]) for each in rest().get("/api/signals").json()["items"]] == [("ci", "passed")]
    checked = external(subject_type="commit", subject_binding={"type": "commit", "sha": {"from_state": "sha"}})
    assert bench.run(bench.start(sequence(checked), {"sha": "a"})).status == "success"


def test_mcp_sends_a_signal_and_lists_schedules(bench, rest):
    def call(name, /, **arguments):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return rest("bank").post("/api/mcp", json=message).json()["result"]["structuredContent"]

    run_id, workflow_id = bench.start(WAITING, {"order": 7}), bench.save(DAILY)
    assert call("send_signal", **call("get_run", run_id=run_id)["steps"][0]["waits_for"], data={})["run_id"] == run_id
    assert [each["workflow_id"] for each in call("list_schedules")["result"]] == [workflow_id]


def test_direct_sends_a_signal_and_pauses_a_schedule(bench):
    run_id, workflow_id = bench.start(WAITING, {"order": 7}), bench.save(DAILY)
    tokens = [api_keys.create(bench.engine, bench.admin, name, None).token for name in ("bank", "admin")]
    with Direct(tokens[0]) as bank, Direct(tokens[1]) as admin:
        assert bank.signal("paid", 7, {}).run_id == run_id
        with pytest.raises(Forbidden):
            bank.pause_schedule(workflow_id)
        assert [admin.pause_schedule(workflow_id)] == list(bank.schedules())
        assert not admin.unpause_schedule(workflow_id).paused


def test_metrics_and_doctor_tell_of_waits_and_of_schedules_that_are_late_or_fail(bench, rest):
    bench.start(WAITING, {"order": 7})
    bench.save(DAILY | {"input_schema": {"required": ["amount"]}})
    bench.now += 86_400 + 600
    lines = set(rest().get("/metrics").text.replace("orchestrator_", "").splitlines())
    assert lines >= {"signal_waits 1.0", 'schedules{state="active"} 1.0', "schedule_lag_seconds 600.0"}
    bench.advance(0)
    assert "orchestrator_failing_schedules 1.0" in rest().get("/metrics").text
    findings = fleet_checks._backlog_findings(fleet_metrics.read(bench.engine, bench.admin))
    assert ("schedules", "warning") in [(each.check, each.status) for each in findings]
