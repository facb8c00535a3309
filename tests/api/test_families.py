"""Child runs, clean-up and turns through REST, MCP, the control protocol, Direct, metrics and doctor."""

import pytest

from orchestrator.cli.doctor import fleet_checks
from orchestrator.direct import Direct
from orchestrator.engine.identity import api_keys
from orchestrator.engine.queries import fleet_metrics
from orchestrator.engine.queries.runs import run_inspection
from support.engines import Bench, migrated_database
from support.families import call, children, commands_lost, each, inline
from support.flows import gate, sequence

LIST = sequence(each(inline(gate(prompt="Pay {item}?"))))


@pytest.fixture
def bench(tmp_path, monkeypatch):
    with migrated_database("sqlite", tmp_path) as database:
        monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", f"sqlite:///{database.url.database}")
        monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", "memory://")
        yield Bench(database)


def test_lists_can_leave_children_out(bench, rest):
    run = bench.start(LIST, {"things": ["Acme", "Bolt"]})
    assert [each["id"] for each in rest().get("/api/runs?roots_only=true").json()["items"]] == [run]
    with Direct(api_keys.create(bench.engine, bench.admin, "admin", None).token) as direct:
        assert [each.id for each in direct.runs(roots_only=True)] == [run]
        assert len(list(direct.runs())) == 3


def test_mcp_searches_runs_and_approvals(bench, rest):
    def listed(name, key, **arguments):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return [
            each[key] for each in rest().post("/api/mcp", json=message).json()["result"]["structuredContent"]["result"]
        ]

    run = bench.start(LIST, {"things": ["Acme", "Bolt"]})
    acme, bolt = children(bench, run)
    assert listed("list_runs", "id", parent_id=run, status="paused", since="2027-01-15T08:00:00") == [bolt, acme]
    assert listed("list_runs", "id", roots_only=True) == [run]
    assert listed("list_runs", "id", until="2027-01-15") == []
    assert listed("list_pending_approvals", "run_id", q="bolt") == [bolt]


def test_the_control_protocol_leads_from_a_parent_to_its_children_and_back(bench):
    run = bench.start(LIST, {"things": [1, 2]})
    found = run_inspection.inspect(bench.engine, bench.admin, run)["children"]
    assert found == children(bench, run)
    assert run_inspection.status(bench.engine, bench.admin, found[0])["parent"] == {
        "workflow_id": run,
        "node_id": "each",
    }


def test_metrics_and_doctor_tell_of_turns_and_of_late_commands(bench, rest):
    turns = bench.save(sequence(gate(), name="Turns", concurrency={}))
    for _ in range(3):
        bench.start(turns)
    with commands_lost():
        bench.start(sequence(call(inline(gate()))))
    bench.now += 101
    lines = set(rest().get("/metrics").text.replace("orchestrator_", "").splitlines())
    assert lines >= {"runs_awaiting_turn 2.0", "run_commands 1.0", "run_command_lag_seconds 100.0"}
    findings = fleet_checks._backlog_findings(fleet_metrics.read(bench.engine, bench.admin))
    assert [(each.check, each.status) for each in findings] == [("families", "warning"), ("turns", "ok")]
