"""The commands as the docs give them, against `orchestrator dev`."""

import csv
import json
import shlex
import subprocess
from datetime import datetime, timedelta

import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import app
from orchestrator.definition.reading.files import read
from orchestrator.errors import Conflict, Forbidden, InvalidRequest, NotFound
from support.docs import example, examples
from support.flows import gate, put, sequence, users
from support.servers.processes import PROGRAM, Dev
from support.waiting import wait_until

DOCUMENTED = [
    line.removeprefix("$ orchestrator ")
    for block in examples("comment", "delegate", "reassign", "list-decisions", "repair-a-run", "erase-a-run")
    for line in block.splitlines()
]
INVOICE = sequence(gate(approvers=users("ann")), put("pay", to="{account}"), id="invoice")


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("dev")) as dev:
        dev.tokens = {name: dev.add_user(name) for name in ("ann", "bob", "cy", "dee")}
        yield dev


@pytest.fixture
def typed(dev):
    def typed(line, by=None):
        env = {"ORCHESTRATOR_URL": dev.url, "ORCHESTRATOR_API_KEY": dev.tokens.get(by)}
        result = CliRunner().invoke(app, shlex.split(line), env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return typed


def documented(start, run_id="RUN"):
    return next(line for line in DOCUMENTED if line.startswith(start)).replace("RUN", run_id)


def failed_invoice(dev, reason="Fine"):
    run_id = dev.run(INVOICE)["id"]
    dev.call("POST", f"/api/runs/{run_id}/approve", {"approved": True, "reason": reason}, dev.tokens["ann"])
    return dev.wait(run_id, "failed")["id"]


def test_commenting_delegating_and_reassigning(dev, typed):
    run_id = dev.run(read(example("two-of-three").encode()).document, {"purpose": "an audit"})["id"]

    def eligible():
        return dev.call("GET", f"/api/runs/{run_id}")["pending_gate"]["eligible"]

    assert typed(documented("comment", run_id), "cy") == f"Commented on run {run_id}\n"
    assert dev.call("GET", f"/api/runs/{run_id}/events")["items"][-1]["data"] == {"text": "Which vault?"}
    assert typed(documented("delegation add"), "ann").startswith("dee stands in for ann from ")
    assert eligible() == ["ann", "bob", "cy", "dee"]
    delegation_id = typed(documented("delegation list"), "dee").splitlines()[1].split()[0]
    typed(documented("delegation end").replace("DELEGATION", delegation_id), "ann")
    assert typed("delegation list") == "There are no delegations.\n"
    with pytest.raises(Forbidden):
        typed(documented("reassign", run_id), "ann")
    assert typed(documented("reassign", run_id)) == f"Handed the place of bob on run {run_id} to dee\n"
    assert eligible() == ["ann", "cy", "dee"]


def test_a_length_counts_from_the_start_of_the_absence(typed):
    added = json.loads(typed("delegation add cy --user bob --from 2099-03-01T09:00+01:00 --until 2d --json"))
    assert added["starts_at"] == "2099-03-01T08:00:00Z"
    assert datetime.fromisoformat(added["ends_at"]) - datetime.fromisoformat(added["starts_at"]) == timedelta(days=2)
    assert json.loads(typed("delegation list --user cy --json")) == [added]
    typed(f"delegation end {added['id']}")


def test_listing_decisions(dev, typed):
    run_id = failed_invoice(dev, "Größe \x1b[2J\nok")
    row = next(line for line in typed(documented("decisions --since 30d")).splitlines() if run_id in line)
    assert row.split()[2:] == [run_id, "review", "0", "ann", "approve:", "approved", "Größe", "\\u001b[2J", "ok"]
    assert json.loads(typed(documented("decisions --workflow")))[-1]["run_id"] == run_id
    assert typed("decisions --actor cy") == "There are no such decisions.\n"

    line = f"{shlex.quote(PROGRAM)} {documented('decisions --since 2')}"
    subprocess.run(line, shell=True, check=True, cwd=dev.directory, env=dev.env | {"PYTHONIOENCODING": "ascii"})
    saved = dev.directory / "decisions.csv"
    assert saved.read_bytes() == dev.http.get("/api/decisions?format=csv").content
    with saved.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.DictReader(file))[-1]["reason"] == "Größe \x1b[2J\nok"


@pytest.mark.parametrize(("option", "result"), [("--state", {"to": "DE02 1203"}), ("--node", {"receipt": "r-17"})])
def test_repairing(dev, typed, option, result):
    run_id = dev.run(sequence(put("pay", to="{account}"), id="ungated"), until="failed")["id"]
    assert typed(documented(f"run repair RUN {option}", run_id)).startswith(f"Repaired run {run_id}")
    assert result.items() <= dev.wait(run_id, "success")["output"].items()


def test_erasing(dev, typed):
    run_id = failed_invoice(dev, "A private matter")
    with pytest.raises(InvalidRequest, match="add --yes"):
        typed(f"run erase {run_id}")
    with pytest.raises(Conflict):
        typed(documented("run erase", dev.run("invoice")["id"]))
    assert typed(documented("run erase", run_id)) == f"Erased run {run_id}. Decisions still on record: 1\n"
    assert typed("decisions").splitlines()[-1].endswith("(erased)")
    assert not [file for file in dev.data_dir.iterdir() if file.is_file() and b"private matter" in file.read_bytes()]
    with pytest.raises(NotFound):
        typed(f"run repair {run_id} --reason Again")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("delegation add dee --until friday", "--until takes a time"),
        ("delegation add dee --until 2020-01-01", "must end in the future"),
        ("decisions --csv --json", "Choose one"),
        ("run repair x --reason y --output 1", "--output needs --node"),
        ("run repair x --reason y --state [1]", "must be a JSON object"),
    ],
)
def test_bad_options_name_the_remedy(typed, line, message):
    with pytest.raises(InvalidRequest, match=message):
        typed(line)


def test_beat_removes_old_runs(tmp_path):
    with Dev(tmp_path, env={"ORCHESTRATOR_KEEP_RUNS": "0.1s"}) as dev:
        live, ended = dev.run(sequence(gate()))["id"], dev.run("flow")["id"]
        dev.http.post(f"/api/runs/{ended}/approve", json={"approved": True})
        wait_until(lambda: dev.http.get(f"/api/runs/{ended}").status_code == 404, "retention to remove the run")
        assert [run["id"] for run in dev.call("GET", "/api/runs")["items"]] == [live]
        assert [each["run_id"] for each in dev.call("GET", "/api/decisions")["items"]] == [ended]
