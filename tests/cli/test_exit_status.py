"""`--exit-status` tells a script how the run ended."""

import pytest

from support.flows import condition, edge, flow, gate, put

HANDLED = flow([gate(), put("tell")], [edge("review", "tell", "rejected")])


@pytest.fixture
def save(dev, name):
    return lambda document: dev.call("POST", "/api/workflows", document | {"id": name})["id"]


@pytest.mark.parametrize(
    ("node", "status"),
    [(put("a"), 0), (condition("a", "absent"), 1), (gate(deadline_seconds=0, on_timeout="auto_reject"), 4)],
)
def test_start_waits_for_the_end_and_exits_by_the_outcome(orchestrator, save, node, status):
    done = orchestrator("run", "start", save(flow([node])), "--exit-status", "--json", status=status)
    assert done.json()["finished_at"]


def test_a_handled_rejection_exits_with_1_only_if_asked(orchestrator, save, name):
    run_id = orchestrator("run", "start", save(HANDLED)).out.strip()
    done = orchestrator("reject", run_id, "--wait", "--exit-status", "--json", status=1)
    assert (done.json()["status"], done.json()["outcome"]) == ("success", "rejected")
    assert "rejected" in orchestrator("run", "show", run_id, "--wait").out.splitlines()[0]
    assert "its outcome is rejected" in orchestrator("run", "list", "--workflow", name).out


def test_it_exits_with_3_if_it_cannot_find_out(orchestrator, save):
    run_id = orchestrator("run", "start", save(HANDLED)).out.strip()
    assert "still paused" in orchestrator("run", "show", run_id, "--exit-status", "--timeout", "0.1s", status=3).err
    assert "not_found" in orchestrator("run", "show", "absent", "--exit-status", status=3).err
    orchestrator("run", "show", run_id, "--timeout", "1", status=2)
    orchestrator("run", "cancel", run_id)
    orchestrator("run", "show", run_id, "--exit-status", status=5)
