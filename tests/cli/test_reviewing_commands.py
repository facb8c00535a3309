"""Finding requests and deciding several, through the terminal, the client and the API beneath them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import Client
from orchestrator.definition.reading.files import read
from orchestrator.errors import InvalidRequest
from support import flows
from support.docs import example, examples
from support.servers.processes import PROGRAM


def test_a_saved_list_is_decided_and_a_later_arrival_is_not(orchestrator, dev, name):
    def park(**config):
        return dev.run(flows.sequence(flows.gate(**config), name=name) | {"title": "Bill {n}"}, {"n": name})["id"]

    routine, alone = park(), park(allow_bulk=False)
    saved = orchestrator("approvals", "--mine", "-q", name.upper(), "--since", "1h", "--json").out.encode()
    late = park()
    done = orchestrator("decide", "-", "--approve", "--reason", "Routine", stdin=saved, status=1).out
    assert "approved" in done and "cannot be decided together" in done
    again = orchestrator("decide", "-", "--approve", "--json", stdin=saved, status=1).json()
    assert [(each["ok"], each["idempotent"]) for each in again] == [(True, True), (False, False)]
    assert [each["run_id"] for each in orchestrator("approvals", "--workflow", name, "--json").json()] == [alone, late]
    listed = orchestrator("run", "list", "--search", name, "--decided-by", "local", "--requested-by", "local").out
    assert routine in listed and f"Bill {name}" in listed and late not in listed
    assert "No open gate matches" in orchestrator("approvals", "-q", name, "--until", "1h").out


def test_deciding_needs_an_answer_and_a_list(orchestrator):
    orchestrator("decide", "-", stdin=b"[]", status=2)
    assert "must be a list" in orchestrator("decide", "-", "--reject", stdin=b'{"a": 1}', status=1).err


def test_each_decision_is_judged_alone_and_must_name_its_stage(dev, name):
    client, binding = Client(dev.url), {"type": "commit", "sha": {"from_state": "sha"}}
    for config in ({"subject_binding": binding}, {"subject_binding": binding, "allow_bulk": True}):
        dev.run(flows.sequence(flows.gate(**config), name=name), {"sha": "abc"})
    missing = {"run_id": "none", "activation_id": "none-1", "stage": 0}
    results = client.decide_several(
        [*[missing] * 100, *client.approvals(workflow_id=name)], approved=False, reason="No"
    )
    assert [each.error and each.error.code for each in results[99:]] == ["not_found", "not_eligible", None]
    for decisions in ([{"run_id": "a", "approved": True}], [missing | {"approved": True}] * 101):
        with pytest.raises(InvalidRequest):
            client.request("POST", "/api/approvals/decide", {"decisions": decisions})


def test_the_examples_of_the_page_on_reviewing(dev, tmp_path):
    client = Client(dev.url)
    workflow = client.save_workflow(read(example("shown-values").encode()).document)
    env = os.environ | dev.env | {"PATH": f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(examples("search", "decide-a-saved-list"))
    for command in (["sh", "-ec", script], [sys.executable, "-c", example("decide-several")]):
        run = client.start(workflow.id, {"number": "INV-4711", "vendor": "Acme", "amount": 40, "currency": "EUR"})
        subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True)
        assert (run.title, client.get(run.id).status) == ("INV-4711 from Acme", "success")
