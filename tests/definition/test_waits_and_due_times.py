import json

import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import app
from orchestrator.definition import document
from orchestrator.definition.explain.diagram import mermaid
from orchestrator.definition.explain.run_explanation import explain
from orchestrator.errors import InvalidWorkflow
from support.flows import condition, edge, flow, gate, node, put, sequence

NIGHTLY = {"cron": "30 2 * * *", "time_zone": "Europe/Berlin"}


def scheduled(*schedules, **fields):
    return sequence(put("a"), schedules=list(schedules), **fields)


def wait(**config):
    return node("wait", "signal", **{"name": "paid", "key": "{order}"} | config)


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        (scheduled({}), "schedules[0].cron: is required"),
        (scheduled({"cron": "* * * * *"}), "schedules[0].time_zone: is required"),
        (scheduled(NIGHTLY | {"cron": "0 0 9 * * *"}), "needs five fields, and has 6"),
        (scheduled(NIGHTLY | {"cron": "0 24 * * *"}), "has a bad hour"),
        (scheduled(NIGHTLY | {"cron": "0 0 30 2 *"}), "has a bad day-of-month"),
        (scheduled(NIGHTLY | {"time_zone": "Europe/Berln"}), "did you mean 'Europe/Berlin'"),
        (scheduled(NIGHTLY | {"every_seconds": 5}), "keep one"),
        (scheduled({"every_seconds": 0.001}), "at least 0.1"),
        (scheduled(NIGHTLY | {"overlaps": "allow"}), "did you mean 'overlap'"),
        (scheduled(NIGHTLY, NIGHTLY), "schedules[1].name: duplicate name 'default'"),
        (scheduled(NIGHTLY | {"input": {"at": "{scheduled_for}"}}), "did you mean '$scheduled_for'"),
        (sequence(wait(key="{$secret.TOKEN}")), "its value is stored"),
        (sequence(wait(name="paid-{order}")), "is fixed text"),
        (sequence(wait(schema={"type": "thing"})), "not a usable JSON Schema"),
        (sequence(gate(), wait(output_key="approval_review")), "written by its gate alone"),
        (flow([wait(), put("a")], [edge("wait", "a", "timed_out")]), "needs deadline_seconds"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fault_is_named(written, fault):
    with pytest.raises(InvalidWorkflow) as refused:
        document.check(written)
    assert fault in refused.value.message


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (scheduled(NIGHTLY, input_schema={"required": ["amount"]}), "no run could start"),
        (scheduled(NIGHTLY | {"catch_up": "all"}), "overlap: allow"),
        (sequence(wait(key="any")), "the same in every run"),
        (sequence(wait(output_key="amount"), defaults={"amount": 1}), "replaces 'amount'"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_risk_is_warned_of(written, warning):
    [found] = document.check(written).warnings
    assert warning in found


def test_explain_and_graph_know_them():
    nodes = [wait(deadline_seconds="2d"), condition("large", "wait.amount > 5"), gate()]
    graph = document.check(
        flow(nodes, [edge("wait", "large"), edge("large", "review", True)], schedules=[NIGHTLY])
    ).graph
    said = explain(graph, {"order": 7})
    for part in (
        "At 02:30 every day (Europe/Berlin)",
        "'paid' with the key '7'",
        "within 2d, the run fails",
        "comes from the signal",
    ):
        assert part in said
    assert '>"wait"]' in mermaid(graph)
    assert "Europe#47;Berlin" in mermaid(graph)


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-27T12:00Z", ["03-28T01:00", "03-29T00:30"]),
        ("0,30 2,3 * * *", "2027-03-27T12:00Z", ["03-28T01:00", "03-28T01:30"]),
        ("30 2 * * *", "2027-10-30T12:00Z", ["10-31T00:30", "11-01T01:30"]),
        ("30 2 * * *", "2027-10-31T01:10Z", ["11-01T01:30", "11-02T01:30"]),
        ("30 * * * *", "2027-10-31T00:00Z", ["10-31T00:30", "10-31T01:30"]),
        ("0 9 13 * fri", "2027-01-08T08:00Z", ["01-13T08:00", "01-15T08:00"]),
    ],
)
def test_workflow_times(tmp_path, cron, after, expected):
    file = tmp_path / "nightly.json"
    file.write_text(json.dumps(scheduled(NIGHTLY | {"cron": cron})))
    printed = CliRunner().invoke(app, ["workflow", "times", str(file), "--after", after, "--count", "2"]).output
    assert printed.split() == [f"2027-{each}:00Z" for each in expected]
