"""`POST /api/results`."""

import uuid

import pytest

from support.flows import external, gate, sequence
from support.surfaces.control import BINDING, bearer, commit

CHECKED = sequence(external(gate_id="checks", subject_binding=BINDING), id="checked")


@pytest.fixture(scope="module")
def token(dev):
    return dev.add_user("ci", "adapter", kind="service")


@pytest.fixture
def head():
    return {"revision": uuid.uuid4().hex}


@pytest.fixture
def report(dev, token, head):
    def report(result="passed", token=token, **fields):
        body = {"gate_id": "checks", "subject": commit(**head), "result": result, "source": "ci", "poll_id": result}
        answer = dev.http.post("/api/results", json=body | fields, headers=bearer(token)).json()
        return answer["runs"] if "runs" in answer else answer["error"]["code"]

    return report


def test_a_verdict_reaches_only_open_external_gates_with_that_id_and_subject(dev, report, head):
    meant = [dev.run(CHECKED, head), dev.run(CHECKED | {"id": "also-checked"}, head)]
    others = [
        dev.run(CHECKED, {"revision": "another"}),
        dev.run(sequence(external(gate_id="lint", subject_binding=BINDING)), head),
        dev.run(sequence(gate(gate_id="checks", subject_binding=BINDING)), head),
        dev.run(sequence(external(gate_id="checks", subject_type="commit")), head),
        dev.run(CHECKED | {"id": "hidden", "visible_to": ["hr"]}, head),
    ]
    assert report(subject=commit(**head) | {"extra": 1}) == report(subject={"type": "commit"}) == []
    assert report(subject=head | {"type": "commit"}) == [run["id"] for run in meant]
    for run in meant:
        assert dev.wait(run["id"], "success")["output"]["approval_ci"]["subject"] == commit(**head)
    assert [dev.call("GET", f"/api/runs/{run['id']}") for run in others] == others


def test_a_repeat_changes_nothing(dev, control, report, head):
    run = dev.run(CHECKED, head)
    assert report("pending") == report("pending") == [run["id"]]
    assert report("passed", poll_id="pending") == "conflict"
    assert (report("failed", evidence_ids=["job-7"]), report("failed", evidence_ids=["job-7"])) == ([run["id"]], [])
    rows = control.call("workflow.inspect", run)["gates"]
    assert [(row["status"], row["actor"], row["source"]) for row in rows] == [
        ("pending", "ci", "ci"),
        ("failed", "ci", "ci"),
    ]
    assert rows[1]["evidence_ids"] == ["job-7"]


def test_a_verdict_that_came_too_early_can_be_sent_again(dev, report, head):
    assert report() == []
    run = dev.run(CHECKED, head)
    assert report() == [run["id"]]


def test_only_a_complete_report_from_a_reporter_is_accepted(dev, report, head):
    run = dev.run(CHECKED, head)
    assert report(token=None) == "forbidden"
    for fault in ({"result": "green"}, {"subject": head}, {"poll_id": " "}, {"source": None}, {"revision": "abc"}):
        assert report(**fault) == "invalid_request"
    assert dev.call("GET", f"/api/runs/{run['id']}") == run
